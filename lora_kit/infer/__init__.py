"""Using a trained model: loading it from its files, and asking it one input at a time or a file of them."""
