"""From rows to tokens and batches."""
