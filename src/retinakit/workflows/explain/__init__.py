"""`retinakit explain`: heatmaps, their file names and their captions."""
