"""Caches, loads and runs compiled code."""
