"""Pictures and clips: decoding them, and finding the rows that they belong to."""
