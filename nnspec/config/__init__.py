"""The `data` and `train` blocks as plain records, and the two records through which the compiler and the data meet."""
