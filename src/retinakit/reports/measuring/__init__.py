"""The report of `measure`: distributions and overlays."""
