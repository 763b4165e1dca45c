"""Labelled images: listings, targets, label mappings, splits and cohorts."""
