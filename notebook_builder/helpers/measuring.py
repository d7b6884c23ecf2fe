"""How well a model does on held-out rows: its loss, and the answers that it generates."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

SHORT_ANSWER = 64  # Up to this many tokens, answers are compared word for word.
LONG_ANSWER_CAP = 192


def measure_model(
    model: Any,
    encoder: Any,
    rows: list[dict[str, Any]],
    sequences: list[dict[str, list[int]]],
    dtype: torch.dtype,
) -> dict[str, Any]:
    """The loss on `sequences`, and exact match and stop rate on `rows`. What does not apply is None."""
    model.eval()
    longest = max((len(sequence["labels"]) for sequence in sequences), default=0)
    with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
        loss = _held_out_loss(model, sequences, encoder.tokenizer.pad_token_id)
        if loss is not None and not math.isfinite(loss):
            advice = 'Set PRECISION = "float32"' if dtype == torch.float16 else "Lower the learning rate"
            raise RuntimeError(
                f"The held-out loss is {loss}: the numbers overflowed. {advice}, then Run all."
            )
        return {"loss": loss, **_judge_answers(model, encoder, rows, longest)}


def compare_merged(
    merged: Path,
    encoder: Any,
    rows: list[dict[str, Any]],
    sequences: list[dict[str, list[int]]],
    adapter: dict[str, Any],
    device: str,
    dtype: torch.dtype,
) -> None:
    """Measure the merged model as the adapter was. One too large for the GPU is loaded in 8 or 4 bits."""
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    if not sequences:
        print(f"Saved {merged}. No rows were held out to compare it on.")
        return
    size = sum(file.stat().st_size for file in merged.glob("*.safetensors")) * dtype.itemsize / 2
    share = size / torch.cuda.get_device_properties(0).total_memory if device == "cuda" else 0
    bits = None if share < 0.7 else 8 if share < 1.2 else 4
    shrink = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": dtype}
    quantization = bits and BitsAndBytesConfig(**(shrink if bits == 4 else {"load_in_8bit": True}))
    whole = AutoModelForCausalLM.from_pretrained(
        merged, dtype=dtype, device_map=device, quantization_config=quantization
    )
    measured = measure_model(whole, encoder, rows, sequences, dtype)
    print(f"Saved {merged}." + f" To fit this GPU, it was compared in {bits} bits." * bool(bits))
    for name in ("loss", "exact_match", "stop_rate"):
        if adapter[name] is not None:
            print(f"{name}: {measured[name]:.3f} merged, {adapter[name]:.3f} with the adapter")
    if measured["samples"]:
        same = sum(
            ours == theirs for ours, theirs in zip(measured["samples"], adapter["samples"], strict=True)
        )
        print(f"{same} of {len(measured['samples'])} sample answers are the same to the letter.")
    if measured["loss"] > 1.1 * adapter["loss"] + 0.05:
        print(
            "⚠️ The merged model is clearly worse. The adapter leans on the rounding of the quantized weights: "
            "use it as it is, or train without quantization."
        )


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
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            budget = len(batch) * sizes[batch[0]] // 2
    return [results[index] for index in range(len(items))]


def _padded(lists: list[list[int]], filler: int, device: Any, side: str = "right") -> torch.Tensor:
    tensors = [torch.tensor(values, device=device) for values in lists]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filler, padding_side=side)


def _held_out_loss(model: Any, sequences: list[dict[str, list[int]]], pad_id: int) -> float | None:
    from trl.trainer.utils import add_fused_lm_head  # Not sooner: importing trl starts the trackers.

    if not sequences:
        return None
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    if "forward" not in vars(base):
        add_fused_lm_head(base)  # TRL's loss head, which never holds a whole batch's logits.

    def summed_losses(batch: list[dict[str, list[int]]]) -> list[float]:
        output = base(
            input_ids=_padded([row["input_ids"] for row in batch], pad_id, model.device),
            attention_mask=_padded([[1] * len(row["labels"]) for row in batch], 0, model.device),
            labels=_padded([row["labels"] for row in batch], -100, model.device),
            fused_lm_head=True,
        )
        return (-output.log_probs.sum(dim=1)).tolist()

    losses = _in_batches(sequences, [len(row["labels"]) for row in sequences], 2048, summed_losses)
    return sum(losses) / sum(label != -100 for row in sequences for label in row["labels"][1:])


def _judge_answers(model: Any, encoder: Any, rows: list[dict[str, Any]], max_length: int) -> dict[str, Any]:
    tokenizer, stop_ids = encoder.tokenizer, model.generation_config.eos_token_id

    def until_stop(ids: list[int]) -> list[int]:
        return ids[: next((index for index, token in enumerate(ids) if token in stop_ids), len(ids))]

    cases = []
    for row in rows:
        try:
            [sequence] = encoder(row, train_on="last")
        except ValueError:
            continue
        start = next((index for index, label in enumerate(sequence["labels"]) if label != -100), 0)
        if 0 < start < max_length:
            question = [message for message in row["messages"] if message["role"] == "user"][-1:]
            asked = "".join(message["content"] for message in question)
            cases.append((asked, sequence["input_ids"][:start], until_stop(sequence["input_ids"][start:])))
    if not cases:
        return {"exact_match": None, "stop_rate": None, "answered": 0, "samples": []}

    short = sum(len(expected) <= SHORT_ANSWER for *_, expected in cases) >= 0.9 * len(cases)
    # Whether an answer stops can be judged only where the expected one ends well within the cap.
    judged = [case for case in cases if len(case[2]) <= LONG_ANSWER_CAP // 2]
    cases = judged[:200] if short else judged[:16] or cases[:4]
    cap = max(len(expected) for *_, expected in cases) + 8 if short else LONG_ANSWER_CAP

    def generate(prompts: list[list[int]]) -> list[list[int]]:
        inputs = _padded(prompts, tokenizer.pad_token_id, model.device, "left")
        mask = _padded([[1] * len(prompt) for prompt in prompts], 0, model.device, "left")
        greedy = {"do_sample": False, "repetition_penalty": 1.0, "use_cache": True}
        output = model.generate(input_ids=inputs, attention_mask=mask, max_new_tokens=cap, **greedy)
        return output[:, inputs.shape[1] :].tolist()

    prompts = [prompt for _, prompt, _ in cases]
    answers = _in_batches(prompts, [len(prompt) + cap for prompt in prompts], 8192, generate)
    samples = [
        {
            "prompt": asked,
            "expected": tokenizer.decode(expected).strip(),
            "answer": tokenizer.decode(until_stop(answer)).strip(),
        }
        for (asked, _, expected), answer in zip(cases, answers, strict=True)
    ]
    matches = sum(sample["answer"] == sample["expected"] for sample in samples)
    stopped = sum(until_stop(answer) != answer for answer in answers)
    return {
        "exact_match": matches / len(cases) if short else None,
        "stop_rate": stopped / len(cases) if judged else None,
        "answered": len(cases),
        "samples": samples[:5],
    }
