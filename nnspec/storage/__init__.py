"""What is kept on disk: model files, checkpoints and run folders."""
