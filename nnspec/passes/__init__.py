"""The passes that hold for any device: from the tensor IR to fused loop nests."""
