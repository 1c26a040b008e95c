"""Text, for language models."""
