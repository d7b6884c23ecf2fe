"""A class for each kind of training: how its rows become tokens, and how its model is measured, saved and asked."""
