"""How a model ranks the better answers of held-out rows against the worse ones."""

import json

from transformers import PreTrainedModel

from ..io.answer_kinds import AnswerKind, find_answer_kind
from ..io.types import Row
from ..tokens.encoders import ANSWERS, IGNORED, Tokens
from ..tokens.examples import ANSWER_IDS, Example
from .metric import Outcome
from .passes import in_batches, log_probs_of, mean_loss, padded
from .preferences import logistic_loss, wins


def good_conversations(examples: list[Example]) -> list[Row]:
    """Each prompt with its chosen or good answer, as a chat."""
    good = [example for example in examples if example.get("label", True)]
    return [{"messages": row["prompt"] + (row.get("chosen") or row["completion"])} for row in good]


def kind_of_good_answers(examples: list[Example]) -> AnswerKind:
    """The kind of the chosen or good answers, such as labels or long text."""
    rows = good_conversations(examples)
    return find_answer_kind(rows) if rows else "long_text"


def rank_answers(
    model: PreTrainedModel, examples: list[Example], beta: float, start: Outcome | None
) -> Outcome:
    """By how likely the model finds each answer. `start` is this outcome of the model before training."""
    sequences: list[Tokens] = []
    prompts, good, bad = [], list[int](), list[int]()
    for example in examples:
        for name, key in zip(ANSWERS, ANSWER_IDS, strict=True):
            if name in example:
                (good if example.get("label", name == "chosen") else bad).append(len(sequences))
                prompts.append(json.dumps(example["prompt"]))
                asked, said = example["prompt_ids"], example[key]
                sequences.append({"input_ids": asked + said, "labels": [IGNORED] * len(asked) + said})
    log_probs = log_probs_of(model, sequences)
    mean_loss(log_probs, sequences)  # It raises if they overflowed.
    gains = [
        now - then
        for now, then in zip(log_probs, start.values["log_probs"] if start else log_probs, strict=True)
    ]
    pairs = [(better, worse) for better in good for worse in bad if prompts[better] == prompts[worse]]
    # Answers to different prompts can be compared by what they gained, though not by how likely they are.
    # Each is then in one pair only, so that the pairs are independent, as the verdict's test assumes.
    compared = pairs or list(zip(good, bad, strict=False))
    gained_leads = [beta * (gains[better] - gains[worse]) for better, worse in compared]
    answer_loss = mean_loss([log_probs[at] for at in good], [sequences[at] for at in good])
    values = {
        "accuracy": wins([log_probs[better] - log_probs[worse] for better, worse in pairs]),
        "reward_accuracy": wins(gained_leads),
        "answer_loss": [] if answer_loss is None else [answer_loss],
        "log_probs": log_probs,
    }
    return Outcome(logistic_loss(gained_leads), [], values)


def rank_by_score(model: PreTrainedModel, examples: list[Example]) -> Outcome:
    """By a reward model's score for each answer with its prompt."""
    texts = [row["prompt_ids"] + ids for row in examples for ids in (row["chosen_ids"], row["rejected_ids"])]

    def compute(batch: list[int]) -> list[float]:
        ids, mask = padded(model, [texts[at] for at in batch])
        ids = ids.where(mask == 1, model.config.get_text_config().pad_token_id)
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, 0].tolist()

    scores = in_batches([len(text) for text in texts], 2048, compute)
    mean_loss(scores, [])  # It raises if they overflowed.
    leads = [better - worse for better, worse in zip(scores[::2], scores[1::2], strict=True)]
    return Outcome(logistic_loss(leads), [], {"accuracy": wins(leads)})
