"""Decoding, finding the field, preprocessing and photograph quality."""
