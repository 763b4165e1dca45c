"""`retinakit pretrain`: gather a corpus, cache it and pretrain a backbone."""
