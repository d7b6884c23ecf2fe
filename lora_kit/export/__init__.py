"""What leaves a run: the card, the archive, the merged model and uploads."""
