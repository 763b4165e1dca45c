"""The backbones that can be named, and how their weights are fetched and read."""
