"""Compare models on the same rows: paired tests and their ensemble."""
