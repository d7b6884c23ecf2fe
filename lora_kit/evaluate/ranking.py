"""How a model ranks the better answers of held-out rows against the worse ones."""

import json
from contextlib import suppress

from transformers import PreTrainedModel

from ..infer.responders import split_row, text_of
from ..infer.reward import RewardPredictor
from ..infer.text import TextPredictor
from ..io.answer_kinds import AnswerKind, find_answer_kind, question_of
from ..io.types import Row
from ..tokens.encoders import ANSWERS, IGNORED, Tokens
from ..tokens.examples import ANSWER_IDS, Example
from .answers import until_stop
from .evaluators import LONG_ANSWER_CAP
from .losses import log_probs_of, mean_loss
from .metric import Outcome
from .preferences import logistic_loss, wins

SHORT_ANSWER = 64  # Up to this many tokens, answers are compared word for word.


def good_conversations(examples: list[Example]) -> list[Row]:
    """Each prompt with its chosen or good answer, as a chat."""
    good = [example for example in examples if example.get("label", True)]
    return [{"messages": row["prompt"] + (row.get("chosen") or row["completion"])} for row in good]


def kind_of_good_answers(examples: list[Example]) -> AnswerKind:
    """The kind of the chosen or good answers, such as labels or long text."""
    rows = good_conversations(examples)
    return find_answer_kind(rows) if rows else "long_text"


def sample_answers(predictor: TextPredictor, rows: list[Row]) -> Outcome:
    """Answers to many rows if the expected ones are short, and otherwise to a few."""
    encoder, cases = predictor.responder.encoder, []
    for row in rows:
        with suppress(ValueError):  # The row was left out of training too.
            prompt, written = split_row(encoder, row)
            if 0 < len(prompt) < predictor.config.max_length:
                cases.append((row, until_stop(written, predictor.model)))
    short = sum(len(expected) <= SHORT_ANSWER for _, expected in cases) >= 0.9 * len(cases)
    # Whether an answer stops can be judged only where the expected one ends well within the cap.
    judged = [case for case in cases if len(case[1]) <= LONG_ANSWER_CAP // 2]
    cases = judged[:200] if short else judged[:16] or cases[:4]
    cap = max((len(expected) for _, expected in cases), default=0) + 8 if short else LONG_ANSWER_CAP
    answers = predictor.predict([row for row, _ in cases], cap)
    samples = [
        (question_of(row), text_of(encoder, expected), answer.text)
        for (row, expected), answer in zip(cases, answers, strict=True)
    ]
    matches = [float(expected == answer) for _, expected, answer in samples]
    stops = [float(not answer.note) for answer in answers]
    return Outcome(None, samples, {"matches": matches if short else [], "stops": stops if judged else []})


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


def rank_by_score(predictor: RewardPredictor, examples: list[Example]) -> Outcome:
    """By a reward model's score for each answer with its prompt."""
    texts = [row["prompt_ids"] + ids for row in examples for ids in (row["chosen_ids"], row["rejected_ids"])]
    scores = predictor.scores(texts)
    mean_loss(scores, [])  # It raises if they overflowed.
    leads = [better - worse for better, worse in zip(scores[::2], scores[1::2], strict=True)]
    return Outcome(logistic_loss(leads), [], {"accuracy": wins(leads)})
