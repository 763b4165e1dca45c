"""Each site's patients, and who is due, missing or referred."""
