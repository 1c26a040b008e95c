"""From a syntax tree to a checked network and its settings."""
