"""The database, and the folder of photographs."""
