"""How photographs come in: uploads, watched folders, and their screening."""
