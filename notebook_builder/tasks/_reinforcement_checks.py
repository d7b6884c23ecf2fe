"""Whether the batch, the lengths and vLLM suit a task that generates its own answers."""

import math
import re
from collections.abc import Iterator

from ..catalog.model_facts import GIB
from ..plan.checks.fixes import set_to_default
from ..plan.plan import Plan
from ..recipe import Fix, Problem

BATCH, ACCUMULATION = "training.per_device_train_batch_size", "training.gradient_accumulation_steps"


def check_groups(plan: Plan) -> Iterator[Problem]:
    group, answers = plan.recipe.generation.num_generations, plan.step_size
    count = plan.data.selection.training_count
    automatic = (Fix("Set batch and accumulation to auto", {BATCH: "auto", ACCUMULATION: "auto"}),)
    if answers % group:
        message = (
            f"A step has {answers:,} answers (batch, times accumulation, times GPUs), which cannot be "
            f"divided into groups of {group}."
        )
        yield Problem("error", "generation.num_generations", message, automatic)
    elif count and answers // group > count:
        message = f"A step takes {answers // group:,} prompts, and there are only {count:,}."
        yield Problem("error", BATCH, message, automatic)


def check_room_for_answers(plan: Plan) -> Iterator[Problem]:
    limit, answer = plan.value("training.max_length"), plan.recipe.generation.max_completion_length
    lengths = plan.data.lengths
    prompts = [sequence.length for sequence in lengths.sequences] if lengths else []
    if min(prompts, default=1) + answer > limit:
        message = (
            f"With answers of up to {answer:,} tokens, a max length of {limit:,} leaves no room for a prompt."
        )
        fixes = () if plan.recipe.training.max_length == "auto" else (set_to_default("training.max_length"),)
        yield Problem("error", "generation.max_completion_length", message, fixes)
    elif long := sum(length + answer > limit for length in prompts):
        sampled = " in a sample" if lengths and lengths.estimated else ""
        message = (
            f"{long:,} of {len(prompts):,} prompts{sampled} are left out: with an answer of {answer:,} tokens they "
            f"pass {limit:,}."
        )
        yield Problem("warning", "training.max_length", message)


def check_vllm(plan: Plan) -> Iterator[Problem]:
    recipe, options, key = plan.recipe, plan.recipe.generation, "generation.use_vllm"
    if not options.use_vllm:
        return
    off = (Fix("Turn vLLM off", {key: False}),)
    yield Problem("warning", key, "vLLM is untested here: no notebook with it has run on a GPU.", off)
    if plan.gpu.is_cpu:
        yield Problem("error", key, "vLLM needs a GPU.", off)
    elif plan.decision.run.quantization == "8bit":
        yield Problem("error", key, "TRL cannot send 8-bit weights to vLLM. Use 4bit or none.", off)
    elif options.vllm_mode == "server":
        message = (
            "Start the vLLM server yourself first, on GPUs that training does not use. Colab has only one."
        )
        yield Problem("warning", "generation.vllm_mode", message)
    elif recipe.gpus_per_node % (split := options.vllm_tensor_parallel_size):
        message = f"A machine's {recipe.gpus_per_node} GPU(s) cannot be divided into groups of {split}."
        name = "generation.vllm_tensor_parallel_size"
        yield Problem("error", name, message, (set_to_default(name),))
    else:
        needed = 2 * plan.model.total_parameters / GIB / split + 1  # and a little for the cache
        share = math.ceil(20 * needed / plan.gpu.capacity_gib) / 20
        if share > options.vllm_gpu_memory_utilization:
            name = "generation.vllm_gpu_memory_utilization"
            message = (
                f"vLLM needs about {needed:.1f} GiB for its 16-bit copy, {share:.0%} of the {plan.gpu.name}."
            )
            more = (Fix(f"Give it {share}", {name: share}),) if share < 0.9 else ()
            yield Problem("error", name, message, more + off)


def check_code_lines(plan: Plan) -> Iterator[Problem]:
    code = plan.recipe.rewards.code if plan.recipe.applies("rewards.code") else ""
    if found := re.search(r"(?:^|(?<=[\r\n]))(#%%|%|!)", code):
        line = code.count("\n", 0, found.start()) + 1
        message = f"Line {line} starts with {found[1]}, which means something else in a notebook. Indent it."
        yield Problem("error", "rewards.code", message)
