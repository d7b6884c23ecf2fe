"""Images and audio: decoding them, and finding the rows that they belong to."""
