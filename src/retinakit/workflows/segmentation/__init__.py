"""`train`, `predict` and `evaluate` for masks."""
