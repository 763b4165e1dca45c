"""Train a model on a user's labels by following a recipe."""
