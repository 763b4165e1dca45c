"""Measurements of the retina: the geometry of its masks, and `Measurer`, which applies it."""
