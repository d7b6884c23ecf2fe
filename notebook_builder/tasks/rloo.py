"""REINFORCE leave-one-out: each answer is judged against the other answers to its prompt."""

from dataclasses import replace

from . import grpo

# The prompts are read before the answers are generated, and the answers are scored once more.
COST = replace(grpo.TASK.cost, passes_without_gradients=2)
TASK = replace(grpo.TASK, name="rloo", method="rloo", config="RLOOConfig", cost=COST)
