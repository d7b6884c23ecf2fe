"""The loop of running, correcting a short sheet, and running again."""
