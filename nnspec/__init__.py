"""Describe a neural network in a small file; check it, inspect it and train it fast on a CPU."""
