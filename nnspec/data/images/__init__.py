"""Images, in folders."""
