"""The predictions table: writing it, reading it, joining it to truth and checking held-out rows."""
