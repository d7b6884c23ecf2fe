"""The one loop that writes tokens: for measuring, answering, writing questions and rollouts."""
