"""From a plan to Python source, and from that source to machine code."""
