"""Train the screener: its encoder, its lesion network, and what is fitted after them."""
