"""`retinakit train`: check a request, split the rows and train on their labels."""
