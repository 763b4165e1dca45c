"""The screening report, its wording and its heatmaps."""
