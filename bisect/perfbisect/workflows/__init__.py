"""One module per job that a user can ask for, and what those share."""
