"""What the service says about a case or a site."""
