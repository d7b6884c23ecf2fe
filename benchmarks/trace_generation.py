"""Prices a trace of answering 1,000 rows at a T4's assumed rates. A model, not a measurement.

python -m benchmarks.trace_generation ROWS.jsonl [--instructions 500]

The rows have a `prompt` and a JSON `response`, and lend the trace only their lengths.
"""

import argparse
import json
import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch
from transformers import AutoTokenizer, PreTrainedModel

from lora_kit.evaluate.passes import in_batches
from lora_kit.generation import cache, limits, loop
from lora_kit.generation.searches import Draft, Search
from lora_kit.infer.answer_file import BATCH_ROWS
from lora_kit.train.models import evaluating
from notebook_builder import Recipe, check
from notebook_builder.catalog.model_facts import GIB
from notebook_builder.catalog.models import catalog_configs
from notebook_builder.plan.memory.estimate import overhead_gib
from notebook_builder.plan.plan import Plan
from notebook_builder.recipe.inputs import MEDIUM_MODEL

from .trace_memory_run import as_on_a_gpu, load_for_trace, with_adapter
from .trace_speed import ATTENTION_FLOPS, ELEMENTWISE_BYTES_A_SECOND, PRODUCT_FLOPS, PricedOperations

ROWS, TEMPLATE_TOKENS = 1000, 8
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = ((MEDIUM_MODEL, "none"), (MEDIUM_MODEL, "4bit"), (Recipe().model.id, "4bit"))


class Row(NamedTuple):
    prompt: list[int]
    answer_length: int


class PricedGeneration(PricedOperations):
    """The model has one layer, and what is done for a layer counts `repeats` times."""

    def __init__(self) -> None:
        super().__init__()
        self.repeats, self.passes = 1, 0

    def for_each_layer(self, work: Callable[..., object], depth: int) -> Callable[..., object]:
        def repeated(*given: object, **named: object) -> object:
            with patch.object(self, "repeats", depth):
                return work(*given, **named)

        return repeated

    def price(self, name: str, args: tuple, tensors: list[torch.Tensor]) -> None:
        before = dict(self.seconds)
        if name.startswith("_scaled_dot_product"):  # With one query, it waits for the keys and values.
            query, keys, values = args[:3]
            reading = (keys.nbytes + values.nbytes) / ELEMENTWISE_BYTES_A_SECOND
            self.seconds["Attention"] += max(reading, 4 * query.numel() * keys.shape[2] / ATTENTION_FLOPS)
        elif name in ("index", "index_put_", "copy_"):  # They read and write only the part that they move.
            moved = args[2] if name == "index_put_" else tensors[-1]
            self.seconds["Elementwise"] += 2 * moved.nbytes / ELEMENTWISE_BYTES_A_SECOND
        else:
            super().price(name.replace("addmm_", "addmm"), args, tensors)
        for part, seconds in self.seconds.items():
            self.seconds[part] += (self.repeats - 1) * (seconds - before.get(part, 0))


class Scripted(Search):
    """A trace has no values, so each answer ends at its row's length."""

    def __init__(self, rows: list[Row], cap: int) -> None:
        super().__init__((), cap)
        self.rows = rows

    def has_ended(self, draft: Draft) -> bool:
        return len(draft.tokens) == self.rows[draft.row].answer_length


def ours(model: PreTrainedModel, rows: list[Row], cap: int) -> None:
    for start in range(0, len(rows), BATCH_ROWS):
        part = rows[start : start + BATCH_ROWS]
        loop.run_search(model, [row.prompt for row in part], Scripted(part, cap))


def plain(model: PreTrainedModel, rows: list[Row], cap: int) -> None:
    """128 rows at a time, sorted, in batches of at most 32 rows and 8,192 tokens that end with their last row."""

    def compute(part: list[Row], batch: list[int]) -> list[int]:
        inputs = loop.text_inputs(model, [part[at].prompt for at in batch])
        model.generate(**inputs, max_new_tokens=max(part[at].answer_length for at in batch), **loop.GREEDY)
        return batch

    for start in range(0, len(rows), 128):
        part = rows[start : start + 128]
        in_batches([len(row.prompt) + cap for row in part], 8192, partial(compute, part), max_padding=1)


def price(
    plan: Plan, rows: list[Row], way: Callable[[PreTrainedModel, list[Row], int], None]
) -> PricedGeneration:
    config, cap = catalog_configs()[plan.model.id], max(row.answer_length for row in rows) * 5 // 4 + 8
    run, depth = replace(plan.decision.run, speedups=frozenset({"fused_norm"})), config["num_hidden_layers"]
    weights = plan.memory.parts["Weights"] + 1.5 * plan.memory.parts["Adapter"]  # With its copy in float16.
    free = limits.SHARE_OF_FREE_MEMORY * (plan.gpu.capacity_gib - weights - overhead_gib(weights, 0)) * GIB

    class DeepPrefix(cache.Prefix):
        def __init__(self, model: PreTrainedModel, prompts: list[list[int]]) -> None:
            super().__init__(model, prompts)
            self.token_bytes *= depth

    with as_on_a_gpu(run), PricedGeneration() as counter:
        base = load_for_trace(
            {**config, "num_hidden_layers": 1, "layer_types": None}, run, "AutoModelForCausalLM"
        )
        model, [layer] = with_adapter(base, plan.model, run), base.model.layers
        layer.forward = counter.for_each_layer(layer.forward, depth)
        layer.register_forward_hook(lambda *_: setattr(counter, "passes", counter.passes + 1))
        with (
            evaluating(model, torch.float16),
            patch.object(loop, "free_bytes", lambda _: int(free)),
            patch.object(loop, "Prefix", DeepPrefix),
            patch.object(cache, "spread", counter.for_each_layer(cache.spread, depth)),
            patch.object(
                cache.SlotCache, "reorder_cache", counter.for_each_layer(cache.SlotCache.reorder_cache, depth)
            ),
        ):
            counter.seconds.clear()
            way(model, rows, cap)
    return counter


def draw_rows(path: Path, instructions: int) -> list[Row]:
    tokenizer, draw, rows = AutoTokenizer.from_pretrained(TOKENIZER), random.Random(0), []
    records = list(map(json.loads, path.read_text("utf-8").splitlines()))
    for record in draw.choices(records, k=ROWS):
        asked, answer = (
            len(tokenizer.encode(text)) for text in (record["prompt"], json.dumps(record["response"]))
        )
        own = draw.choices(range(1000), k=asked + TEMPLATE_TOKENS - 3)
        rows.append(Row([1] * (3 + instructions) + own, answer + 1))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--instructions", type=int, default=0, help="tokens of a shared system prompt")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = draw_rows(options.rows, options.instructions)
    tokens = sum(len(row.prompt) - 3 - options.instructions + row.answer_length - 1 for row in rows)
    for name, mode in MODELS:
        with patch.dict("os.environ", HF_HUB_OFFLINE="1"):
            plan = check(Recipe().override({"model.id": name, "quantization.mode": mode}))
        print(f"{name}, quantization {mode}")
        totals = []
        for way in (plain, ours):
            counter = price(plan, rows, way)
            totals.append(sum(counter.seconds.values()))
            listed = ", ".join(f"{part} {seconds:.1f}" for part, seconds in sorted(counter.seconds.items()))
            print(f"  {way.__name__}: {totals[-1]:.1f} s in {counter.passes:,} passes. {listed}", flush=True)
        floor = 2 * plan.model.architecture.active_weights * tokens / PRODUCT_FLOPS
        print(
            f"  {totals[0] / totals[1]:.2f} times as fast. The layers' arithmetic alone takes {floor:.1f} s."
        )


if __name__ == "__main__":
    main()
