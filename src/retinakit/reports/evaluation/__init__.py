"""Reports on predictions tables: one model, several models or a study."""
