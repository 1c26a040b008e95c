"""The low-level IR: nests of loops with constant bounds, whose bodies are scalar formulas over buffers."""
