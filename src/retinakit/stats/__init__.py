"""Metrics, intervals, comparisons and calibration, as functions of predictions."""
