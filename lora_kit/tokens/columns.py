"""Encoded examples as the columns that each trainer reads."""

import random

from datasets import Dataset

from .examples import Example


def pair_dataset(examples: list[Example]) -> Dataset:
    """The pairs' tokens, in the columns that DPOTrainer reads."""
    return Dataset.from_dict(
        {
            "prompt_ids": [example["prompt_ids"] for example in examples],
            "chosen_ids": [example["chosen_ids"] for example in examples],
            "rejected_ids": [example["rejected_ids"] for example in examples],
        }
    )


def scoring_dataset(examples: list[Example]) -> Dataset:
    """A reward model reads each answer together with its prompt."""
    chosen = [example["prompt_ids"] + example["chosen_ids"] for example in examples]
    rejected = [example["prompt_ids"] + example["rejected_ids"] for example in examples]
    return Dataset.from_dict({"chosen_ids": chosen, "rejected_ids": rejected})


def kto_dataset(examples: list[Example], batch_size: int, seed: int) -> Dataset:
    """Shuffled, since KTO reads in order. Each also gets a neighbour's answer, to gauge the model's drift."""
    examples = random.Random(seed).sample(examples, len(examples))
    answers = [example["completion_ids"] for example in examples]
    batches = [answers[start : start + batch_size] for start in range(0, len(answers), batch_size)]
    return Dataset.from_dict(
        {
            "prompt_ids": [example["prompt_ids"] for example in examples],
            "completion_ids": answers,
            "label": [example["label"] for example in examples],
            "KL_completion_ids": [answer for batch in batches for answer in batch[-1:] + batch[:-1]],
        }
    )
