"""Tables and folders of images."""
