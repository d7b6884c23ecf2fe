"""Ways to compute the same gradients with less work."""
