"""Build a cohort from a hospital's scans and dated diagnoses."""
