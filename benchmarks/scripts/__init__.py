"""The PyTorch programs that `startup` times as whole processes."""
