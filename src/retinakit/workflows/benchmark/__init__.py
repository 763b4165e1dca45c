"""`retinakit benchmark`: plan a study, run it and report on it."""
