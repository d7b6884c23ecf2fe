"""Finding passages: embedding them, keeping them in an index, and training the model that embeds."""
