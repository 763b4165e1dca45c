"""One function a command. PyTorch is imported only inside those that train."""
