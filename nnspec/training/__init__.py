"""The training loop, with its programs, metrics and callbacks."""
