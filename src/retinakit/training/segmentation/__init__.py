"""Train U-Nets on masks."""
