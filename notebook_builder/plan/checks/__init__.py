"""What is wrong with a plan, whatever its task."""
