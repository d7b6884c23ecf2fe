"""From documents to passages, and from passages to questions with their answers."""
