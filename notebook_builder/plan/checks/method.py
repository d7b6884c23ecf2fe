"""What a training method needs of the data, the model and the other options."""

import math
import re
from collections.abc import Iterator

from ...catalog.model_facts import GIB
from ...recipe import OPTIONS, REINFORCEMENT, Fix, Problem
from ..plan import Plan

SHAPES = {
    "sft": ("messages", "text"),
    "dpo": ("preference",),
    "kto": ("labels", "preference"),
    "grpo": ("prompts",),
    "rloo": ("prompts",),
    "reward": ("preference",),
}
HOLDS = {
    "messages": "prompts with one answer each",
    "text": "plain text",
    "preference": "pairs of a chosen and a rejected answer",
    "labels": "answers labelled good or bad",
    "prompts": "prompts to be rewarded",
}
BATCH, ACCUMULATION = "training.per_device_train_batch_size", "training.gradient_accumulation_steps"


def check_method(plan: Plan) -> Iterator[Problem]:
    yield from _shape(plan)
    yield from _reference(plan)
    if plan.model.seq2seq:
        yield from _seq2seq(plan)
    if plan.recipe.method == "kto":
        yield from _kto(plan)
    if plan.recipe.method == "dpo" and not plan.recipe.preference.loss_type:
        yield Problem(
            "error", "preference.loss_type", "Choose at least one.", _default("preference.loss_type")
        )
    if plan.recipe.method in REINFORCEMENT:
        yield from _groups(plan)
        yield from _room_for_answers(plan)
        yield from _vllm(plan)
        yield from _own_code(plan)


def _default(key: str) -> tuple[Fix, ...]:
    default = OPTIONS[key].default
    return (
        Fix(f"Set it to {', '.join(default) if isinstance(default, tuple) else default}", {key: default}),
    )


def _shape(plan: Plan) -> Iterator[Problem]:
    method, train, evaluation = plan.recipe.method, plan.data.selection.train, plan.data.selection.evaluation
    alike = SHAPES[method] if method == "kto" else (train.shape,)
    if train.shape and train.shape not in SHAPES[method]:
        suited = next(name for name, shapes in SHAPES.items() if train.shape in shapes)
        fixes = [Fix(f"Use {suited}", {"method": suited, "model.id": plan.recipe.model.id})]
        columns = train.mapping[1] if train.mapping else {}
        if method == "sft" and columns.get("prompt") and "chosen" in columns:
            chosen = {"data.format": "columns", "data.response_column": columns["chosen"]}
            fixes.append(Fix("Train on the chosen answers", chosen))
        needs = " or ".join(HOLDS[shape] for shape in SHAPES[method])
        message = f"{train.name} holds {HOLDS[train.shape]}, and {method} needs {needs}."
        yield Problem("error", "data.format", message, tuple(fixes))
    elif train.shape and evaluation and (other := evaluation.shape) and other not in alike:
        message = f"{evaluation.name} holds {HOLDS[other]}, and {train.name} does not. Give both one shape."
        yield Problem("error", "data.eval_source", message)


def _reference(plan: Plan) -> Iterator[Problem]:
    if plan.decision.run.reference and plan.lora.bias != "none":
        message = (
            f"{plan.recipe.method} compares the model with how it started, and trained biases would change "
            "both. PEFT refuses it too."
        )
        own = not plan.recipe.model.adapter
        yield Problem("error", "lora.bias" if own else "model.adapter", message, _default("lora.bias") * own)


def _seq2seq(plan: Plan) -> Iterator[Problem]:
    recipe, name = plan.recipe, f"{plan.model.id} is an encoder-decoder model"
    if recipe.method != "sft":
        yield Problem("error", "method", f"{name}, which TRL's {recipe.method} cannot train. Only sft can.")
        return
    if plan.data.is_text:
        yield Problem("error", "data.format", f"{name}: it needs a prompt and an answer, not plain text.")
    for key, refused, cause in (
        ("training.packing", True, "its encoder would let packed rows see each other"),
        ("data.train_on", "everything", "only what its decoder writes can be trained"),
        ("model.chat_template", "chatml", "it has no tokens for a chat template"),
        ("model.padding_side", "left", "its answers must be padded on the right"),
    ):
        if recipe.get(key) == refused:
            yield Problem("error", key, f"{name}: {cause}.", _default(key))


def _kto(plan: Plan) -> Iterator[Problem]:
    if plan.value(BATCH) < 2:
        message = "KTO compares each answer with another in its batch, so it needs a batch of 2 or more."
        yield Problem("error", BATCH, message, _default(BATCH))
    selection, options = plan.data.selection, plan.recipe.preference
    if selection.train.shape != "labels" or selection.train.kind != "file" or not selection.rows:
        return
    good = sum(row["label"] for row in selection.rows)
    bad = len(selection.rows) - good
    if not good or not bad:
        message = (
            f"Every answer is labelled {'good' if good else 'bad'}. KTO learns little without both kinds."
        )
        yield Problem("warning", "data.source", message)
    elif not 0.5 <= good * options.desirable_weight / (bad * options.undesirable_weight) <= 2:
        weights = {
            "preference.desirable_weight": min(1000, round(max(1, bad / good), 2)),
            "preference.undesirable_weight": min(1000, round(max(1, good / bad), 2)),
        }
        message = (
            f"With {good:,} good and {bad:,} bad answers at these weights, one kind drowns out the other."
        )
        yield Problem("warning", "preference.desirable_weight", message, (Fix("Balance them", weights),))


def _groups(plan: Plan) -> Iterator[Problem]:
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


def _room_for_answers(plan: Plan) -> Iterator[Problem]:
    limit, answer = plan.value("training.max_length"), plan.recipe.generation.max_completion_length
    lengths = plan.data.lengths
    prompts = [sequence.length for sequence in lengths.sequences] if lengths else []
    if min(prompts, default=1) + answer > limit:
        message = (
            f"With answers of up to {answer:,} tokens, a max length of {limit:,} leaves no room for a prompt."
        )
        fixes = _default("training.max_length") * (plan.recipe.training.max_length != "auto")
        yield Problem("error", "generation.max_completion_length", message, fixes)
    elif long := sum(length + answer > limit for length in prompts):
        message = (
            f"{long:,} of {len(prompts):,} prompts are left out: with an answer of {answer:,} tokens they "
            f"pass {limit:,}."
        )
        yield Problem("warning", "training.max_length", message)


def _vllm(plan: Plan) -> Iterator[Problem]:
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
        yield Problem("error", name, message, _default(name))
    else:
        needed = 2 * plan.model.total_parameters / GIB / split + 1  # and a little for the cache
        share = math.ceil(20 * needed / plan.gpu.capacity_gib) / 20
        if share > options.vllm_gpu_memory_utilization:
            name = "generation.vllm_gpu_memory_utilization"
            message = (
                f"vLLM needs about {needed:.1f} GiB for its 16-bit copy, {share:.0%} of the {plan.gpu.name}."
            )
            yield Problem(
                "error", name, message, (Fix(f"Give it {share}", {name: share}),) * (share < 0.9) + off
            )


def _own_code(plan: Plan) -> Iterator[Problem]:
    code = plan.recipe.rewards.code if plan.recipe.applies("rewards.code") else ""
    if found := re.search(r"(?:^|(?<=[\r\n]))(#%%|%|!)", code):
        line = code.count("\n", 0, found.start()) + 1
        message = f"Line {line} starts with {found[1]}, which means something else in a notebook. Indent it."
        yield Problem("error", "rewards.code", message)
