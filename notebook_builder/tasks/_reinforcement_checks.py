"""Whether the batch, the lengths and vLLM suit a task that generates its own answers."""

import math
from collections.abc import Iterator

from ..catalog.model_facts import GIB
from ..plan.draft import Draft
from ..problems import error, reset, warning
from ..recipe import Fix, Problem

BATCH, ACCUMULATION = "training.per_device_train_batch_size", "training.gradient_accumulation_steps"


def check_generation(plan: Draft) -> Iterator[Problem]:
    for check in (_check_groups, _check_room_for_answers, _check_vllm):
        yield from check(plan)


def _check_groups(plan: Draft) -> Iterator[Problem]:
    group, answers = plan.recipe.generation.num_generations, plan.step_size
    count = plan.data.selection.training_count
    automatic = Fix("Set batch and accumulation to auto", {BATCH: "auto", ACCUMULATION: "auto"})
    if answers % group:
        message = (
            f"A step has {answers:,} answers (batch, times accumulation, times GPUs), which cannot be "
            f"divided into groups of {group}."
        )
        yield error("groups_do_not_divide", "generation.num_generations", message, automatic)
    elif count and answers // group > count:
        message = f"A step takes {answers // group:,} prompts, and there are only {count:,}."
        yield error("step_exceeds_prompts", BATCH, message, automatic)


def _check_room_for_answers(plan: Draft) -> Iterator[Problem]:
    limit, answer = plan.value("training.max_length"), plan.recipe.generation.max_completion_length
    lengths = plan.data.lengths
    prompts = [sequence.length for sequence in lengths.sequences] if lengths else []
    if min(prompts, default=1) + answer > limit:
        message = (
            f"With answers of up to {answer:,} tokens, a max length of {limit:,} leaves no room for a prompt."
        )
        fixes = () if plan.recipe.training.max_length == "auto" else (reset("training.max_length"),)
        yield error("no_room_for_prompts", "generation.max_completion_length", message, *fixes)
    elif long := sum(length + answer > limit for length in prompts):
        sampled = " in a sample" if lengths and lengths.estimated else ""
        message = (
            f"{long:,} of {len(prompts):,} prompts{sampled} are left out: with an answer of {answer:,} tokens they "
            f"pass {limit:,}."
        )
        yield warning("long_rows_left_out", "training.max_length", message)


def _check_vllm(plan: Draft) -> Iterator[Problem]:
    recipe, options, key = plan.recipe, plan.recipe.generation, "generation.use_vllm"
    if not options.use_vllm:
        return
    off = Fix("Turn vLLM off", {key: False})
    yield warning("vllm_untested", key, "vLLM is untested here: no notebook with it has run on a GPU.", off)
    if plan.gpu.is_cpu:
        yield error("vllm_needs_gpu", key, "vLLM needs a GPU.", off)
    elif plan.decision.run.quantization == "8bit":
        yield error("vllm_8bit", key, "TRL cannot send 8-bit weights to vLLM. Use 4bit or none.", off)
    elif options.vllm_mode == "server":
        message = (
            "Start the vLLM server yourself first, on GPUs that training does not use. Colab has only one."
        )
        yield warning("vllm_needs_server", "generation.vllm_mode", message)
    elif recipe.gpus_per_node % (split := options.vllm_tensor_parallel_size):
        message = f"A machine's {recipe.gpus_per_node} GPU(s) cannot be divided into groups of {split}."
        name = "generation.vllm_tensor_parallel_size"
        yield error("vllm_groups_do_not_divide", name, message, reset(name))
    else:
        needed = 2 * plan.model.total_parameters / GIB / split + 1  # and a little for the cache
        share = math.ceil(20 * needed / plan.gpu.capacity_gib) / 20
        if share > options.vllm_gpu_memory_utilization:
            name = "generation.vllm_gpu_memory_utilization"
            message = (
                f"vLLM needs about {needed:.1f} GiB for its 16-bit copy, {share:.0%} of the {plan.gpu.name}."
            )
            more = (Fix(f"Give it {share}", {name: share}),) if share < 0.9 else ()
            yield error("vllm_share_too_small", name, message, *more, off)
