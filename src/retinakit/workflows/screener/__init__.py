"""Train a screener or adapt one to a clinic, and measure it for its model card."""
