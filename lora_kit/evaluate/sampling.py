"""Sampling answers to held-out prompts as training does, and rewarding them."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import cast

import torch
from transformers import PreTrainedModel

from ..tokens.encoders import Encoder
from ..tokens.examples import Example
from .answers import generate_answers, until_stop
from .metric import Outcome
from .rewarded import BY_FUNCTION, REWARD

REWARDED_ANSWERS = 128
SAMPLING = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": None, "repetition_penalty": 1.0}


def reward_samples(
    model: PreTrainedModel,
    encoder: Encoder,
    examples: list[Example],
    rewards: Mapping[Callable[..., Sequence[float | None]], float],
    settings: Mapping[str, object],
) -> Outcome:
    """`rewards` holds each function with its weight, and `settings` are the trainer's."""
    if not (examples := examples[:REWARDED_ANSWERS]):
        return Outcome(None, [], {})
    rows = examples * min(cast(int, settings["num_generations"]), REWARDED_ANSWERS // len(examples))
    sampling = {name: settings.get(name, usual) for name, usual in SAMPLING.items()}
    with torch.random.fork_rng([model.device] if model.device.type == "cuda" else []):
        torch.manual_seed(0)
        cap = cast(int, settings["max_completion_length"])
        outputs = generate_answers(
            model, [row["prompt_ids"] for row in rows], cap, do_sample=True, **sampling
        )
    written = [until_stop(output, model) for output in outputs]
    texts = [encoder.tokenizer.decode(ids, skip_special_tokens=True) for ids in written]
    names = {name for row in rows for name in row} - {"prompt"}
    columns: dict[str, object] = {name: [row.get(name, "") for row in rows] for name in names}
    columns |= {  # All that the trainer passes.
        "prompts": [row["prompt"] for row in rows],
        "completions": [[{"role": "assistant", "content": text}] for text in texts],
        "completion_ids": written,
        "trainer_state": None,
        **dict.fromkeys(("log_extra", "log_metric"), lambda *_, **__: None),
    }
    totals, values = [0.0] * len(rows), {}
    for function, weight in rewards.items():
        scores = [float(score or 0) for score in function(**columns)]
        if len(scores) != len(rows) or not math.isfinite(sum(scores)):
            raise RuntimeError(
                f"{function.__name__} must return a finite number for each of its completions."
            )
        values[BY_FUNCTION + function.__name__] = scores
        totals = [total + weight * score for total, score in zip(totals, scores, strict=True)]
    values[REWARD.name] = [fmean(totals[at :: len(examples)]) for at in range(len(examples))]
    values["stops"] = [float(ids != output) for ids, output in zip(written, outputs, strict=True)]
    samples = [
        (row["prompt"][-1]["content"], row.get("answer", ""), text)
        for row, text in zip(examples, texts, strict=False)
    ]
    return Outcome(None, samples, values)
