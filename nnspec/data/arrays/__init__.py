"""Arrays, from Python or from files."""
