"""The kinds of data, and the one way from a source to training rows: load_rows, then split."""
