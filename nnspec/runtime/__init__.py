"""A compiled model: its weights, inference and generation."""
