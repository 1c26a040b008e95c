"""Passes from the tensor IR down to scheduled loop nests in planned memory. None of them imports Numba."""
