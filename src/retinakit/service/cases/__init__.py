"""The life of a case, from upload to signature or erasure."""
