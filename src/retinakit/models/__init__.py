"""The model folder, its card and the runner."""
