"""nnspec beside PyTorch, JAX and ONNX Runtime. Run `python -m benchmarks --help` from the project's root."""
