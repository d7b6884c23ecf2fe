"""A run: its folder, its checkpoints and the trainer's callbacks."""
