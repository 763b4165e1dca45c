"""Fit a temperature, thresholds and conformal sets to a model's labelled predictions."""
