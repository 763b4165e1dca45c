"""Pages and the HTTP API. They translate, and hold no logic."""
