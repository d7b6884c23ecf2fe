"""The memory estimate, from the model's shape and the run's."""
