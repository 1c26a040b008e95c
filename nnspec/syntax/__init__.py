"""From text to a syntax tree, and the diagnostics that point back into the text."""
