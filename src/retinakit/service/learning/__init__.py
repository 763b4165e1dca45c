"""From signed cases to a better model."""
