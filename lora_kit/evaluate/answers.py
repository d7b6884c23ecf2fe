"""Generating answers to held-out rows."""

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from transformers import PreTrainedModel

from ..io.types import Row
from ..tokens.encoders import IGNORED, Encoder
from .passes import in_batches, padded

SHORT_ANSWER = 64  # Up to this many tokens, answers are compared word for word.
LONG_ANSWER_CAP = 192
MAX_NEW_TOKENS = 4096  # For a new answer, unless training had longer ones.
GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "num_beams": 1, "use_cache": True}


def context_of(model: PreTrainedModel, unlimited: int) -> int:
    """The tokens that the model reads at most. T5 states no limit."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or unlimited


def generate_answers(
    model: PreTrainedModel, prompts: list[list[int]], cap: int, **sampling: object
) -> list[list[int]]:
    def compute(batch: list[int]) -> list[list[int]]:
        ids, mask = padded(model, [prompts[at] for at in batch], "left")
        output = model.generate(input_ids=ids, attention_mask=mask, max_new_tokens=cap, **GREEDY | sampling)
        return output[:, ids.shape[1] :].tolist()

    return in_batches([len(prompt) + cap for prompt in prompts], 8192, compute)


def generate_with_decoder(model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
    """Greedy answers of an encoder-decoder model, as up to `cap` tokens each."""

    def compute(batch: list[int]) -> list[list[int]]:
        ids, mask = padded(model, [prompts[at] for at in batch])
        return model.generate(input_ids=ids, attention_mask=mask, max_new_tokens=cap, **GREEDY)[
            :, 1:
        ].tolist()

    return in_batches([len(prompt) + cap for prompt in prompts], 8192, compute)


def until_stop(ids: list[int], model: PreTrainedModel) -> list[int]:
    return list(takewhile(lambda token: token not in model.generation_config.eos_token_id, ids))


def answer_rows(
    model: PreTrainedModel,
    encoder: Encoder,
    rows: list[Row],
    max_length: int,
    write: Callable[[PreTrainedModel, list[list[int]], int], list[list[int]]] = generate_answers,
) -> tuple[list[tuple[str, str, str]], dict[str, list[float]]]:
    """An Outcome's samples and values: for many rows if the answers are short, and otherwise for a few."""
    cases, samples, stops = [], [], []
    for row in rows:
        with suppress(ValueError):  # The row was left out of training too.
            [sequence] = encoder(row, train_on="last")
            ids, start = sequence["input_ids"], sequence["labels"].count(IGNORED)
            asked = [message["content"] for message in row["messages"] if message["role"] == "user"]
            if 0 < start < max_length:
                cases.append(("".join(asked[-1:]), ids[:start], until_stop(ids[start:], model)))
    short = sum(len(expected) <= SHORT_ANSWER for *_, expected in cases) >= 0.9 * len(cases)
    # Whether an answer stops can be judged only where the expected one ends well within the cap.
    judged = [case for case in cases if len(case[2]) <= LONG_ANSWER_CAP // 2]
    cases = judged[:200] if short else judged[:16] or cases[:4]
    cap = max((len(expected) for *_, expected in cases), default=0) + 8 if short else LONG_ANSWER_CAP
    outputs, decode = write(model, [prompt for _, prompt, _ in cases], cap), encoder.tokenizer.decode
    for (question, _, expected), output in zip(cases, outputs, strict=True):
        samples.append((question, decode(expected).strip(), decode(until_stop(output, model)).strip()))
        stops.append(float(until_stop(output, model) != output))
    matches = [float(expected == answer) for _, expected, answer in samples]
    return samples, {"matches": matches if short else [], "stops": stops if judged else []}
