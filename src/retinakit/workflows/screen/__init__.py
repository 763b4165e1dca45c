"""`retinakit screen`: the command and its batch job."""
