"""A PyTorch module as source text. Writing it does not need PyTorch."""
