"""Heatmaps that need the PyTorch network, and so the `train` extra."""
