"""From loop nests to scheduled kernels in planned memory. None of these passes imports Numba."""
