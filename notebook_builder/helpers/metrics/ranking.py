"""How a model ranks the better answers of held-out rows against the worse ones."""

import json

from transformers import PreTrainedModel

from ..reading.types import Row
from ..tokens.encoders import ANSWERS, IGNORED, Tokens
from ..tokens.examples import ANSWER_IDS, Example
from .metric import Answer
from .passes import check_finite, in_batches, log_probs_of, mean_loss, padded
from .preferences import Ranking, logistic_loss


def good_conversations(examples: list[Example]) -> list[Row]:
    good = [example for example in examples if example.get("label", True)]
    return [{"messages": row["prompt"] + (row.get("chosen") or row["completion"])} for row in good]


def rank_answers(
    model: PreTrainedModel, examples: list[Example], beta: float, start: Ranking | None, answers: list[Answer]
) -> Ranking:
    """By how likely the model finds each answer. `start` is the ranking of the model before training."""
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
    gains = [now - then for now, then in zip(log_probs, start.log_probs if start else log_probs, strict=True)]
    everyone = [(better, worse) for better in good for worse in bad]
    pairs = [(better, worse) for better, worse in everyone if prompts[better] == prompts[worse]]
    # Answers to different prompts can be compared by what they gained, though not by how likely they are.
    gained_leads = [beta * (gains[better] - gains[worse]) for better, worse in pairs or everyone]
    return Ranking(
        logistic_loss(gained_leads),
        answers,
        leads=[log_probs[better] - log_probs[worse] for better, worse in pairs],
        gained_leads=gained_leads,
        answer_loss=mean_loss([log_probs[at] for at in good], [sequences[at] for at in good]),
        log_probs=log_probs,
    )


def rank_by_score(model: PreTrainedModel, examples: list[Example]) -> Ranking:
    """By a reward model's score for each answer with its prompt."""
    texts = [row["prompt_ids"] + ids for row in examples for ids in (row["chosen_ids"], row["rejected_ids"])]

    def compute(batch: list[int]) -> list[float]:
        ids = padded([texts[at] for at in batch], model.config.get_text_config().pad_token_id, model.device)
        mask = padded([[1] * len(texts[at]) for at in batch], 0, model.device)
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, 0].tolist()

    scores = check_finite(in_batches([len(text) for text in texts], 2048, compute))
    leads = [better - worse for better, worse in zip(scores[::2], scores[1::2], strict=True)]
    return Ranking(logistic_loss(leads), [], leads=leads)
