"""Prices a trace of the default run's operations at a T4's assumed rates. A model, not a measurement.

python -m benchmarks.trace_speed [--longest 2048]
"""

import argparse
import math
import random
import tempfile
from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

import torch
from datasets import Dataset
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from lora_kit.tokens.encoders import IGNORED, Tokens
from lora_kit.tokens.packs import pack_by_length
from notebook_builder import Recipe, check
from notebook_builder.catalog.models import catalog_configs
from notebook_builder.plan.auto_values import choose_values
from notebook_builder.plan.plan import Plan

from .trace_memory_run import as_on_a_gpu, load_for_trace, with_adapter
from .trace_memory_tensors import LiveBytes
from .trace_memory_trainers import make_trainer

PRODUCT_FLOPS, ATTENTION_FLOPS = 22e12, 8e12
ELEMENTWISE_BYTES_A_SECOND = 240e9
UNPACKED_WEIGHTS_A_SECOND = 200e9 / 2.75
FREE = ("empty", "_unsafe_view", "detach", "lift_fresh", "_local_scalar")


class PricedOperations(LiveBytes):
    def __init__(self) -> None:
        super().__init__()
        self.seconds = defaultdict[str, float](float)

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        result = super().__torch_dispatch__(func, types, args, kwargs)
        name = func._schema.name.partition("::")[2]
        if not (func.is_view or any(word in name for word in FREE)):
            self.price(
                name, args, [each for each in tree_leaves((args, result)) if isinstance(each, torch.Tensor)]
            )
        return result

    def price(self, name: str, args: tuple, tensors: list[torch.Tensor]) -> None:
        moving = (
            sum(min(each.nbytes, each.untyped_storage().nbytes()) for each in tensors)
            / ELEMENTWISE_BYTES_A_SECOND
        )
        if name == "gemm_4bit":
            self.seconds["Unpacking"] += math.prod(args[2]) / UNPACKED_WEIGHTS_A_SECOND
            self.seconds["Products"] += 2 * args[0].numel() * args[2][0] / PRODUCT_FLOPS
        elif name == "dequantize_4bit":
            self.seconds["Unpacking"] += tensors[-1].numel() / UNPACKED_WEIGHTS_A_SECOND
        elif name in ("mm", "addmm", "bmm"):  # A narrow one waits for the memory.
            self.seconds["Products"] += max(moving, 2 * args[-2].numel() * args[-1].shape[-1] / PRODUCT_FLOPS)
        elif name.startswith(
            "_scaled_dot_product"
        ):  # Over the whole square, even where half of it is skipped.
            backward = name.endswith("backward")
            query, key = args[backward : backward + 2]
            self.seconds["Attention"] += (
                (10 if backward else 4) * query.numel() * key.shape[2] / ATTENTION_FLOPS
            )
        else:  # A look-up reads only what it returns.
            share = 2 * tensors[-1].nbytes / ELEMENTWISE_BYTES_A_SECOND if name == "embedding" else moving
            self.seconds["Elementwise"] += share


def price_run(plan: Plan) -> dict[str, float]:
    """Seconds for each 1,000 tokens, over one pass through rows of the lengths that the plan assumes."""
    run, draw, rows = plan.decision.run, random.Random(0), list[Tokens]()
    for length in plan.workload.lengths:
        ids = draw.choices(range(1000), k=length)
        rows.append({"input_ids": ids, "labels": [IGNORED] * (length // 2) + ids[length // 2 :]})
    with (
        tempfile.TemporaryDirectory() as folder,
        as_on_a_gpu(run),
        patch("trl.trainer.utils._use_triton", lambda _: True),
        patch("trl.kernels.chunked_logprob._addmm_fp32", lambda _, left, right: left @ right),
        PricedOperations() as counter,
    ):
        model = load_for_trace(catalog_configs()[plan.model.id], run, "AutoModelForCausalLM")
        trainer = make_trainer(with_adapter(model, plan.model, run), run, folder)
        packs: Dataset = pack_by_length(rows, trainer.args, plan.pack_length)
        trainer.train_dataset, trainer.args.max_steps, trainer.args.num_train_epochs = packs, -1, 1
        trainer.args.gradient_accumulation_steps = plan.value("training.gradient_accumulation_steps")
        counter.seconds.clear()
        trainer.train()
    return {
        part: 1000 * seconds / sum(plan.workload.lengths) for part, seconds in sorted(counter.seconds.items())
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--longest", type=int, help="the tokens of the longest row")
    longest, speeds = parser.parse_args().longest, []
    torch.set_num_threads(1)
    for name, speedups in (("Without speed-ups", ()), ("With them", Recipe().training.speedups)):
        with patch.dict("os.environ", HF_HUB_OFFLINE="1"):  # So that the rows' lengths are always the same.
            plan = check(Recipe().override({"training.speedups": speedups}))
        if longest:
            workload = replace(plan.workload, lengths=[*plan.workload.lengths[:-1], longest])
            plan = replace(
                plan,
                workload=workload,
                decision=choose_values(plan.task, plan.recipe, plan.model, plan.gpu, workload),
            )
        parts = price_run(plan)
        speeds.append(1000 / sum(parts.values()))
        listed = ", ".join(f"{part} {seconds:.2f}" for part, seconds in parts.items())
        print(f"{name}, batches of {plan.decision.run.batch_size} x {plan.pack_length} tokens")
        print(f"  {speeds[-1]:.0f} tokens a second. Seconds for 1,000: {listed}", flush=True)
    print(f"{speeds[1] / speeds[0]:.2f} times as fast.")


if __name__ == "__main__":
    main()
