"""How well a model does on held-out rows: its loss, its preferences, and the answers that it generates."""

import json
import math
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

SHORT_ANSWER = 64  # Up to this many tokens, answers are compared word for word.
LONG_ANSWER_CAP = 192
REWARDED_ANSWERS = 128


def measure_model(
    model: Any,
    encoder: Any,
    rows: list[dict[str, Any]],
    sequences: list[dict[str, list[int]]],
    dtype: torch.dtype,
) -> dict[str, Any]:
    """The loss on `sequences`, and exact match and stop rate on `rows`. What does not apply is None."""
    longest = max((len(sequence["labels"]) for sequence in sequences), default=0)
    with _evaluating(model, dtype):
        log_probs = _log_probs(model, sequences, encoder.tokenizer.pad_token_id, dtype)
        trained = sum(label != -100 for row in sequences for label in row["labels"][1:])
        return {
            "loss": -sum(log_probs) / trained if trained else None,
            **_judge_answers(model, encoder, rows, longest),
        }


def measure_preferences(
    model: Any,
    encoder: Any,
    examples: list[dict[str, Any]],
    dtype: torch.dtype,
    beta: float,
    start: dict[str, Any] | None,
) -> dict[str, Any]:
    """How a model ranks good answers against bad ones. `start` is this measure of the model before training."""
    answers = [
        (example, name, example.get("label", name == "chosen"))
        for example in examples
        for name in ("chosen", "rejected", "completion")
        if name in example
    ]
    sequences = [
        {
            "input_ids": row["prompt_ids"] + row[f"{name}_ids"],
            "labels": [-100] * len(row["prompt_ids"]) + row[f"{name}_ids"],
        }
        for row, name, _ in answers
    ]
    good = [at for at, (*_, is_good) in enumerate(answers) if is_good]
    bad = [at for at, (*_, is_good) in enumerate(answers) if not is_good]
    prompts = [json.dumps(row["prompt"]) for row, *_ in answers]
    pairs = [(better, worse) for better in good for worse in bad if prompts[better] == prompts[worse]]
    conversations = [{"messages": row["prompt"] + row[name]} for row, name, is_good in answers if is_good]
    with _evaluating(model, dtype):
        log_probs = _log_probs(model, sequences, encoder.tokenizer.pad_token_id, dtype)
        longest = max((len(sequence["labels"]) for sequence in sequences), default=0)
        judged = _judge_answers(model, encoder, conversations, longest)
    gains = [
        now - then for now, then in zip(log_probs, start["log_probs"] if start else log_probs, strict=True)
    ]
    # Answers to different prompts can be compared by what they gained, though not by how likely they are.
    compared = pairs or [(better, worse) for better in good for worse in bad]
    loss, moved = _ranking([beta * (gains[better] - gains[worse]) for better, worse in compared])
    tokens = sum(len(answers[at][0][f"{answers[at][1]}_ids"]) for at in good)
    return {
        "loss": loss,
        "accuracy": _ranking([log_probs[better] - log_probs[worse] for better, worse in pairs])[1],
        "reward_accuracy": moved,
        "answer_loss": -sum(log_probs[at] for at in good) / tokens if tokens else None,
        "log_probs": log_probs,
        **judged,
    }


def measure_scores(model: Any, examples: list[dict[str, Any]], dtype: torch.dtype) -> dict[str, Any]:
    """How often a reward model scores the chosen answer above the rejected one."""

    def score(batch: list[list[int]]) -> list[float]:
        ids = _padded(batch, model.config.get_text_config().pad_token_id, model.device)
        mask = _padded([[1] * len(row) for row in batch], 0, model.device)
        return model(input_ids=ids, attention_mask=mask, use_cache=False).logits[:, 0].tolist()

    texts = [row["prompt_ids"] + row[name] for row in examples for name in ("chosen_ids", "rejected_ids")]
    with _evaluating(model, dtype):
        scores = _finite(_in_batches(texts, list(map(len, texts)), 2048, score), dtype)
    loss, accuracy = _ranking(
        [better - worse for better, worse in zip(scores[::2], scores[1::2], strict=True)]
    )
    return {"loss": loss, "accuracy": accuracy, "samples": []}


def measure_rewards(
    model: Any,
    encoder: Any,
    examples: list[dict[str, Any]],
    dtype: torch.dtype,
    rewards: dict[Callable[..., list[Any]], float],
    settings: dict[str, Any],
) -> dict[str, Any]:
    """The mean reward of answers sampled as in training, and its standard error over the prompts."""
    if not (examples := examples[:REWARDED_ANSWERS]):
        return {"reward": None, "samples": []}
    repeats = min(settings["num_generations"], REWARDED_ANSWERS // len(examples))
    rows = examples * repeats
    usual = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": None, "repetition_penalty": 1.0}
    sampling = {"do_sample": True, **{name: settings.get(name, value) for name, value in usual.items()}}
    with (
        _evaluating(model, dtype),
        torch.random.fork_rng([model.device] if model.device.type == "cuda" else []),
    ):
        torch.manual_seed(0)
        answers = _generate(
            model, [row["prompt_ids"] for row in rows], settings["max_completion_length"], sampling
        )
    texts = [encoder.tokenizer.decode(ids, skip_special_tokens=True) for ids, _ in answers]
    columns: dict[str, Any] = {
        name: [row.get(name, "") for row in rows] for name in set().union(*rows) - {"prompt"}
    }
    columns |= {  # All that the trainer passes.
        "prompts": [row["prompt"] for row in rows],
        "completions": [[{"role": "assistant", "content": text}] for text in texts],
        "completion_ids": [ids for ids, _ in answers],
        "trainer_state": None,
        **dict.fromkeys(("log_extra", "log_metric"), lambda *_, **__: None),
    }
    totals, each = [0.0] * len(rows), {}
    for function, weight in rewards.items():
        scores = [float(score or 0) for score in function(**columns)]
        if len(scores) != len(rows) or not math.isfinite(sum(scores)):
            raise RuntimeError(
                f"{function.__name__} must return a finite number for each of its completions."
            )
        each[function.__name__] = statistics.fmean(scores)
        totals = [total + weight * score for total, score in zip(totals, scores, strict=True)]
    by_prompt = [statistics.fmean(totals[at :: len(examples)]) for at in range(len(examples))]
    return {
        "reward": statistics.fmean(totals),
        "reward_error": statistics.stdev(by_prompt) / len(by_prompt) ** 0.5 if len(by_prompt) > 1 else None,
        "rewards": each,
        "stop_rate": statistics.fmean(stopped for _, stopped in answers),
        "answered": len(examples),
        "samples": [
            {"prompt": row["prompt"][-1]["content"], "expected": row.get("answer", ""), "answer": text}
            for row, text in zip(examples[:5], texts, strict=False)
        ],
    }


def compare_merged(
    merged: Path,
    loader: Any,
    measure: Callable[[Any], dict[str, Any]],
    adapter: dict[str, Any],
    device: str,
    dtype: torch.dtype,
) -> None:
    """Measure the merged model as the adapter was. One too large for the GPU is loaded in 8 or 4 bits."""
    from transformers import BitsAndBytesConfig

    loss = "answer_loss" if "answer_loss" in adapter else "loss"
    names = [
        name
        for name in (loss, "accuracy", "reward", "exact_match", "stop_rate")
        if adapter.get(name) is not None
    ]
    if not names:
        print(f"Saved {merged}. No rows were held out to compare it on.")
        return
    size = sum(file.stat().st_size for file in merged.glob("*.safetensors")) * dtype.itemsize / 2
    share = size / torch.cuda.get_device_properties(0).total_memory if device == "cuda" else 0
    bits = None if share < 0.7 else 8 if share < 1.2 else 4
    shrink = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": dtype}
    quantization = bits and BitsAndBytesConfig(**(shrink if bits == 4 else {"load_in_8bit": True}))
    measured = measure(
        loader.from_pretrained(merged, dtype=dtype, device_map=device, quantization_config=quantization)
    )
    print(f"Saved {merged}." + f" To fit this GPU, it was compared in {bits} bits." * bool(bits))
    for name in names:
        print(f"{name}: {measured[name]:.3f} merged, {adapter[name]:.3f} with the adapter")
    if measured["samples"]:
        same = sum(
            ours == theirs for ours, theirs in zip(measured["samples"], adapter["samples"], strict=True)
        )
        print(f"{same} of {len(measured['samples'])} sample answers are the same to the letter.")
    if loss in names and measured[loss] > 1.1 * adapter[loss] + 0.05:
        print(
            "⚠️ The merged model is clearly worse. The adapter leans on the rounding of the quantized weights: "
            "use it as it is, or train without quantization."
        )


@contextmanager
def _evaluating(model: Any, dtype: torch.dtype) -> Iterator[None]:
    model.eval()
    with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
        yield


def _finite(values: list[float], dtype: torch.dtype) -> list[float]:
    if not math.isfinite(sum(values)):
        advice = 'Set PRECISION = "float32"' if dtype == torch.float16 else "Lower the learning rate"
        raise RuntimeError(
            f"The held-out loss is {abs(sum(values))}: the numbers overflowed. {advice}, then Run all."
        )
    return values


def _ranking(margins: list[float]) -> tuple[float | None, float | None]:
    """The logistic loss of the better answers' leads, and the share that lead. A tie counts half."""
    if not margins:
        return None, None
    leads = torch.tensor(margins)
    return -torch.nn.functional.logsigmoid(leads).mean().item(), (leads.sign().double().mean().item() + 1) / 2


def _in_batches(
    items: list[Any], sizes: list[int], budget: int, compute: Callable[[list[Any]], list[Any]]
) -> list[Any]:
    """`compute` over batches of like size and about `budget` tokens, fewer once memory has run out."""
    waiting = sorted(range(len(items)), key=lambda index: -sizes[index])
    results: dict[int, Any] = {}
    while waiting:
        batch = waiting[: max(1, min(32, budget // sizes[waiting[0]]))]
        try:
            results.update(zip(batch, compute([items[index] for index in batch]), strict=True))
            waiting = waiting[len(batch) :]
            continue
        except RuntimeError as error:  # cuBLAS and Triton have their own words for running out.
            full = isinstance(error, torch.OutOfMemoryError) or re.search(
                "out of memory|ALLOC_FAILED", str(error)
            )
            if not full or len(batch) == 1:
                raise
        budget = len(batch) * sizes[batch[0]] // 2
        torch.cuda.empty_cache()  # They cannot use what torch keeps.
    return [results[index] for index in range(len(items))]


def _padded(lists: list[list[int]], filler: int, device: Any, side: str = "right") -> torch.Tensor:
    tensors = [torch.tensor(values, device=device) for values in lists]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filler, padding_side=side)


def _log_probs(
    model: Any, sequences: list[dict[str, list[int]]], pad_id: int, dtype: torch.dtype
) -> list[float]:
    """Of each sequence's trained tokens, added up."""
    from trl.trainer.utils import add_fused_lm_head  # Not sooner: importing trl starts the trackers.

    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    two_parts = base.config.is_encoder_decoder
    if not two_parts and "forward" not in vars(base):
        add_fused_lm_head(base)  # TRL's loss head, which never holds a whole batch's logits.

    def compute(batch: list[dict[str, list[int]]]) -> list[float]:
        read, written = [row["input_ids"] for row in batch], [row["labels"] for row in batch]
        if two_parts:
            read = [ids[: labels.count(-100)] for ids, labels in zip(read, written, strict=True)]
            written = [labels[labels.count(-100) :] for labels in written]
        inputs = {
            "input_ids": _padded(read, pad_id, model.device),
            "attention_mask": _padded([[1] * len(ids) for ids in read], 0, model.device),
            "labels": _padded(written, -100, model.device),
        }
        if not two_parts:
            return base(**inputs, fused_lm_head=True).log_probs.sum(dim=1).tolist()
        logits = base(**inputs).logits.float().transpose(1, 2)
        return (
            -torch.nn.functional.cross_entropy(logits, inputs["labels"], reduction="none").sum(dim=1)
        ).tolist()

    return _finite(_in_batches(sequences, [len(row["labels"]) for row in sequences], 2048, compute), dtype)


def _until_stop(ids: list[int], model: Any) -> list[int]:
    stop_ids = model.generation_config.eos_token_id
    return ids[: next((index for index, token in enumerate(ids) if token in stop_ids), len(ids))]


def _generate(
    model: Any, prompts: list[list[int]], cap: int, sampling: dict[str, Any]
) -> list[tuple[list[int], bool]]:
    """Each prompt's answer, and whether it stopped by itself."""
    two_parts = model.config.is_encoder_decoder
    plain = {"max_new_tokens": cap, "repetition_penalty": 1.0, "num_beams": 1, "use_cache": True}

    def generate(batch: list[list[int]]) -> list[list[int]]:
        side = "right" if two_parts else "left"
        inputs = _padded(batch, model.generation_config.pad_token_id, model.device, side)
        mask = _padded([[1] * len(prompt) for prompt in batch], 0, model.device, side)
        output = model.generate(input_ids=inputs, attention_mask=mask, **plain | sampling)
        return output[:, 1 if two_parts else inputs.shape[1] :].tolist()

    outputs = _in_batches(prompts, [len(prompt) + cap for prompt in prompts], 8192, generate)
    return [(answer := _until_stop(output, model), answer != output) for output in outputs]


def _judge_answers(model: Any, encoder: Any, rows: list[dict[str, Any]], max_length: int) -> dict[str, Any]:
    cases = []
    split = any(hasattr(part, "reshard") for part in model.modules())  # FSDP would gather it for each token.
    for row in [] if split else rows:
        try:
            [sequence] = encoder(row, train_on="last")
        except ValueError:
            continue
        start = next((index for index, label in enumerate(sequence["labels"]) if label != -100), 0)
        if 0 < start < max_length:
            question = [message for message in row["messages"] if message["role"] == "user"][-1:]
            asked = "".join(message["content"] for message in question)
            cases.append(
                (asked, sequence["input_ids"][:start], _until_stop(sequence["input_ids"][start:], model))
            )
    if not cases:
        return {"exact_match": None, "stop_rate": None, "answered": 0, "samples": []}

    short = sum(len(expected) <= SHORT_ANSWER for *_, expected in cases) >= 0.9 * len(cases)
    # Whether an answer stops can be judged only where the expected one ends well within the cap.
    judged = [case for case in cases if len(case[2]) <= LONG_ANSWER_CAP // 2]
    cases = judged[:200] if short else judged[:16] or cases[:4]
    cap = max(len(expected) for *_, expected in cases) + 8 if short else LONG_ANSWER_CAP
    answers = _generate(model, [prompt for _, prompt, _ in cases], cap, {"do_sample": False})
    decode = encoder.tokenizer.decode
    samples = [
        {"prompt": asked, "expected": decode(expected).strip(), "answer": decode(answer).strip()}
        for (asked, _, expected), (answer, _) in zip(cases, answers, strict=True)
    ]
    matches = sum(sample["answer"] == sample["expected"] for sample in samples)
    return {
        "exact_match": matches / len(cases) if short else None,
        "stop_rate": sum(stopped for _, stopped in answers) / len(cases) if judged else None,
        "answered": len(cases),
        "samples": samples[:5],
    }
