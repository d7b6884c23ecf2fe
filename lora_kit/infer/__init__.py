"""Asking the trained model: one input at a time, or a file of them."""
