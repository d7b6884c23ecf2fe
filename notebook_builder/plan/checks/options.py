"""Expert options that the libraries would reject, or get wrong without a word."""

import json
import math
import re
from collections.abc import Iterator

from ...catalog.trainer_fields import Field
from ...problems import error, notice, warning
from ...recipe import OPTIONS, Fix, Problem
from ..plan import Plan
from .entries import Entries
from .extra import check_extra

SWITCH, COUNT, SHARE = Field(("bool",)), Field(("int",), low=1), Field(("float",), low=0, high=1)
CYCLES, CURVE = Field(("float",), low=0), Field(("str",), ("linear", "cosine", "1-sqrt"))
SCHEDULE_ARGUMENTS = {
    "cosine": {"num_cycles": CYCLES},
    "cosine_with_restarts": {"num_cycles": COUNT},
    "cosine_with_min_lr": {"min_lr": SHARE, "min_lr_rate": SHARE, "num_cycles": CYCLES},
    "polynomial": {"lr_end": SHARE, "power": Field(("float",), low=0.001, high=100)},
    "inverse_sqrt": {"timescale": COUNT},
    "warmup_stable_decay": {
        "num_decay_steps": COUNT,
        "num_stable_steps": Field(("int",), low=0),
        "warmup_type": CURVE,
        "decay_type": CURVE,
        "min_lr_ratio": SHARE,
        "num_cycles": CYCLES,
    },
}
CHECKPOINTING_ARGUMENTS = {
    **dict.fromkeys(("use_reentrant", "preserve_rng_state", "early_stop", "debug", "offload"), SWITCH),
    "determinism_check": Field(("str",), ("default", "none")),
    "every_n_layers": COUNT,
}
HUB_TOKEN = re.compile(r"\bhf_[A-Za-z0-9]{30,}")
SECRET_NAMES = ("token", "use_auth_token", "hub_token", "hf_token", "push_to_hub_token")
# Arguments of from_pretrained: those that an option sets, then those that are refused, by reason.
LOADING_OPTIONS = {
    "revision": "model.revision",
    "attn_implementation": "model.attn_implementation",
    "padding_side": "model.padding_side",
    **dict.fromkeys(("dtype", "torch_dtype"), "training.mixed_precision"),
    **dict.fromkeys(("quantization_config", "load_in_4bit", "load_in_8bit"), "quantization.mode"),
}
LOADS_CODE = "it can load code from elsewhere, which the notebook never runs"
NESTED_CODE = re.compile(r'"(auto_map|trust_remote_code|\w*_implementation)":')
LOADING_REFUSALS = {
    r"trust_remote_code|code_revision|auto_map|weights_only|.*kernel.*|.*_implementation|_.*": LOADS_CODE,
    r".*_file|.*name_or_path|subfolder|variant|config|state_dict|key_mapping|adapter_(kwargs|name)|proxies"
    r"|cache_dir|force_download|local_files_only|use_safetensors|tokenizer_(object|type|class)|vocab|merges": (
        "the checks, the download and the export all go by the model's own files"
    ),
    r"device_m(ap|esh)|max_memory|offload_.*|tp_(plan|size)|distributed_config|num_labels|id2label|label2id"
    r"|problem_type|pad_token_id|output_loading_info|use_cache|return_dict|use_fast|backend": (
        "the notebook settles that itself"
    ),
    r"ignore_mismatched_sizes|(vocab|hidden|intermediate)_size|num_(hidden_|decoder_)?layers|n_(layer|embd|head)"
    r"|num_(attention|key_value)_heads|head_dim|d_(model|ff|kv)|tie_word_embeddings|model_type|architectures": (
        "the model would no longer match its stored weights"
    ),
}


def check_options(plan: Plan) -> Iterator[Problem]:
    if secrets := list(_secrets(plan)):
        yield from secrets  # Other messages and fixes would repeat the values.
        return
    for check in (_schedule, _checkpointing, _loader, _precision, _compile, _saving, _loading, check_extra):
        yield from check(plan)


def _secrets(plan: Plan) -> Iterator[Problem]:
    """The whole recipe is stored in the notebook, options without effect included."""
    advice = "A notebook must never hold a token. Add it as the secret HF_TOKEN where the notebook runs."
    for key, value in plan.recipe.changes().items():
        if isinstance(value, dict):
            names = [
                n for n in value if n.lower() in SECRET_NAMES or HUB_TOKEN.search(json.dumps({n: value[n]}))
            ]
            if names:
                fix = Fix("Remove the token", {key: Entries(plan.recipe, key).without(*names)})
                yield error("token_in_recipe", key, advice, fix)
        elif HUB_TOKEN.search(str(value)):
            yield error("token_in_recipe", key, f"This has a Hugging Face token in it. {advice}")


def _schedule(plan: Plan) -> Iterator[Problem]:
    kind, rate = plan.recipe.training.lr_scheduler_type, plan.value("optimizer.learning_rate")
    if kind not in SCHEDULE_ARGUMENTS:
        return
    entries = Entries(plan.recipe, "training.lr_scheduler_kwargs")
    given = entries.values
    if wrong := list(entries.against(SCHEDULE_ARGUMENTS[kind], f"The schedule {kind}")):
        yield from wrong
    elif kind == "cosine_with_min_lr" and not given.keys() & {"min_lr", "min_lr_rate"}:
        message = f"{kind} needs its floor: min_lr, or min_lr_rate as a share of the learning rate."
        yield error("schedule_needs_floor", entries.key, message, entries.setting("min_lr_rate", 0.1))
    elif given.keys() >= {"min_lr", "min_lr_rate"}:
        yield entries.refuse("min_lr", "Give min_lr or min_lr_rate, not both.")
    elif kind in ("cosine_with_min_lr", "polynomial"):
        name, default = ("lr_end", 1e-7) if kind == "polynomial" else ("min_lr", 0)
        if (floor := given.get(name, default)) >= rate:
            message = f"{name} is {floor:g}, and must be below the learning rate of {rate:g}."
            fix = entries.setting(name, float(f"{rate / 10:g}"))
            yield error("schedule_floor_too_high", entries.key, message, fix)
    elif kind == "warmup_stable_decay":
        yield from _decay(plan, entries)


def _decay(plan: Plan, entries: Entries) -> Iterator[Problem]:
    given, warmup = entries.values, plan.recipe.training.warmup_steps
    last_fifth = entries.setting("num_decay_steps", max(1, plan.steps // 5))
    if "num_decay_steps" not in given:
        message = "warmup_stable_decay needs num_decay_steps: over how many of the last steps the learning rate falls."
        yield error("schedule_needs_decay", entries.key, message, last_fifth)
        return
    rising = math.ceil(warmup * plan.steps if warmup < 1 else warmup)
    needed = rising + given["num_decay_steps"] + given.get("num_stable_steps", 0)
    if needed > plan.steps and (plan.data.selection.count or plan.recipe.training.max_steps > 0):
        message = (
            f"Warm-up, stable and decay steps add up to {needed:,}, and the run has about {plan.steps:,}."
        )
        fixes = [] if "num_stable_steps" in given else [last_fifth]
        yield warning("schedule_too_long", entries.key, message, *fixes)


def _checkpointing(plan: Plan) -> Iterator[Problem]:
    entries = Entries(plan.recipe, "training.activation_checkpointing_kwargs")
    given = entries.values
    if not (given and plan.recipe.applies(entries.key)):
        return
    if wrong := list(entries.against(CHECKPOINTING_ARGUMENTS, "Checkpointing")):
        yield from wrong
        return
    if given.keys() - {"every_n_layers", "offload", "use_reentrant"} and "use_reentrant" not in given:
        message = "With arguments of your own for torch, use_reentrant must be given too."
        yield error("needs_use_reentrant", entries.key, message, entries.setting("use_reentrant", False))
    if given.get("use_reentrant") and given.get("debug"):
        yield entries.refuse("debug", "torch has debug only without use_reentrant.")
    if given.get("preserve_rng_state") is False and (plan.lora.lora_dropout or plan.model.has_dropout):
        message = (
            "Without preserve_rng_state, dropout differs between the two passes and gradients are wrong."
        )
        yield entries.refuse("preserve_rng_state", message)
    if plan.step.reference or plan.step.rollouts:
        for name in sorted(given.keys() & {"every_n_layers", "offload"}):
            yield entries.refuse(name, f"TRL loses {name} after each reference pass or generation.")
    elif given.get("offload") and plan.gpu.is_cpu:
        yield entries.refuse("offload", "offload moves activations off a GPU, and this run has none.")
    if not plan.value("training.activation_checkpointing"):
        fix = Fix("Turn it on", {"training.activation_checkpointing": True})
        yield notice("no_effect", entries.key, "This has no effect: the run fits without checkpointing.", fix)
    elif given.get("every_n_layers", 1) > 1:
        message = "The memory estimate takes every layer as checkpointed, so the run needs more than it says."
        yield warning("checkpointing_not_estimated", entries.key, message)


def _loader(plan: Plan) -> Iterator[Problem]:
    training, key = plan.recipe.training, "training.dataloader_prefetch_factor"
    if training.dataloader_prefetch_factor != "auto" and not training.dataloader_num_workers:
        fixes = Fix("Use two workers", {"training.dataloader_num_workers": 2}), Fix("Use auto", {key: "auto"})
        message = "Only loader workers fetch ahead, and there are none."
        yield error("prefetch_needs_workers", key, message, *fixes)


def _precision(plan: Plan) -> Iterator[Problem]:
    recipe, key = plan.recipe, "quantization.bnb_4bit_compute_dtype"
    if recipe.applies(key) and recipe.get(key) not in ("auto", recipe.precision):
        message = (
            f"{recipe.training.mixed_precision} means {recipe.precision}, but {key} is {recipe.get(key)}. "
            "Both set the precision of the whole run: keep one."
        )
        fixes = (
            Fix(f"Use {recipe.precision}", {key: "auto"}),
            Fix(f"Use {recipe.get(key)}", {"training.mixed_precision": "auto"}),
        )
        yield error("precision_conflict", "training.mixed_precision", message, *fixes)


def _compile(plan: Plan) -> Iterator[Problem]:
    key = "training.torch_compile"
    if plan.recipe.training.torch_compile and not plan.value("training.packing"):
        message = (
            "Unpacked batches differ in length, so compiling is repeated and may cost more than it saves."
        )
        yield warning("recompiles", key, message, Fix("Do not compile", {key: False}))


def _saving(plan: Plan) -> Iterator[Problem]:
    key = "training.save_only_model"
    if plan.recipe.training.save_only_model and plan.recipe.applies(key):
        message = "A resumed run starts its optimizer and schedule afresh, so it ends unlike an unbroken one."
        yield notice("optimizer_not_saved", key, message, Fix("Save everything", {key: OPTIONS[key].default}))


def _loading(plan: Plan) -> Iterator[Problem]:
    if plan.recipe.model.model_init_kwargs:
        message = (
            "These names are not checked. One that the model's config lacks stops the notebook as it loads."
        )
        yield notice("arguments_unchecked", "model.model_init_kwargs", message)
    for key in ("model.model_init_kwargs", "model.tokenizer_kwargs"):
        entries = Entries(plan.recipe, key)
        for name in entries.values:
            reasons = [reason for names, reason in LOADING_REFUSALS.items() if re.fullmatch(names, name)]
            if name in LOADING_OPTIONS:
                yield entries.belongs_to(name, LOADING_OPTIONS[name])
            elif reasons:
                yield entries.forbid(name, reasons[0])
            elif NESTED_CODE.search(json.dumps(entries.values[name])):
                yield entries.forbid(name, LOADS_CODE)
