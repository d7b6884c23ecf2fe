"""What the page suggests: the goals that a file suits, and the models that suit a goal."""
