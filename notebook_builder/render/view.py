"""A Plan arranged for the templates to print."""

import base64
import textwrap
from typing import Any, NamedTuple

from ..catalog.stack import pinned_packages
from ..data.records import SHAPE_OPTIONS, Source
from ..data.report import EVALUATION_ROWS
from ..helpers import shapes
from ..plan.parameters import exclude_modules_for
from ..plan.plan import Plan
from ..recipe import OPTIONS


class Setting(NamedTuple):
    name: str
    value: Any
    reason: str = ""


def template_variables(plan: Plan, with_data: bool) -> dict[str, Any]:
    recipe, selection = plan.recipe, plan.data.selection
    sources = {"train": selection.train} | (
        {"evaluation": selection.evaluation} if selection.evaluation else {}
    )
    kinds = {source.kind for source in sources.values()}
    extras = [
        *recipe.output.report_to,
        *["gguf"] * recipe.output.ollama,
        *["private_file"] * ("private" in kinds),
    ]
    quantized = plan.value("quantization.mode") != "none" and not plan.model.prequantized
    attention = plan.value("model.attn_implementation")
    embedded = []
    if with_data and selection.packed and not selection.second_file:
        text = base64.b64encode(selection.packed[0]).decode()
        embedded = [text[start : start + 4000] for start in range(0, len(text), 4000)]
    return {
        "plan": plan,
        "recipe": recipe,
        "model": plan.model,
        "output": recipe.output,
        "training": recipe.training,
        "selection": selection,
        "sources": sources,
        "kinds": kinds,
        "shape": selection.train.shape,  # None when only the notebook will know.
        "chat": selection.train.shape != "text",
        "quantized": quantized,
        "precision": recipe.precision,
        # sdpa is what transformers takes unasked. Named, it is forced on audio towers too, which refuse it.
        "attention": None if attention == "sdpa" else attention,
        "uses_drive": recipe.output.storage == "drive"
        or any(
            source.kind == "private" and source.name.startswith("/content/drive/")
            for source in sources.values()
        ),
        "merging": recipe.output.merge or recipe.output.ollama,
        "packages": [
            line + " "
            for line in textwrap.wrap(" ".join(pinned_packages(extras)), 90, break_on_hyphens=False)
        ],
        # Three checkpoints at once, each with fp32 weights and two values of Adam's for each.
        "checkpoint_gigabytes": round(3 * 12 * plan.trainable_parameters / 1e9, 2),
        "unrecognised": any(source.mapping is None for source in sources.values()),
        "trainer_settings": "training" if plan.provisional else "TRAINING",
        "embedded": embedded,
        "evaluation_rows": EVALUATION_ROWS,
        "hub_arguments": _hub_arguments,
        "shape_functions": [name for name in vars(shapes) if name.startswith("from_")],
        "column_options": _changed(plan, SHAPE_OPTIONS),
        "file_options": _changed(plan, ("sheet", "encoding", "delimiter")),
        "groups": {
            **({"QUANTIZATION": _quantization_settings(plan)} if quantized else {}),
            "LORA": _lora_settings(plan),
            "TRAINING": _training_settings(plan),
        },
        "reason": lambda key: _reason(plan, key),
        "duration": describe_minutes(plan.minutes),
    }


def describe_minutes(minutes: tuple[float, float]) -> str:
    least, most = minutes
    if most < 1.5:
        return "about a minute"
    if most < 120:
        return f"{max(1, round(least))} to {round(most)} minutes"
    return f"{least / 60:,.1f} to {most / 60:,.1f} hours"


def _reason(plan: Plan, key: str) -> str:
    return plan.choices[key].reason if key in plan.choices else ""


def _changed(plan: Plan, names: tuple[str, ...]) -> dict[str, Any]:
    changes = plan.recipe.changes()
    return {name: changes[f"data.{name}"] for name in names if f"data.{name}" in changes}


def _hub_arguments(source: Source) -> dict[str, str]:
    config = "" if source.config == "default" else source.config
    return {
        name: value
        for name, value in (("path", source.name), ("name", config), ("split", source.split))
        if value
    }


def _passed_to(plan: Plan, target: str) -> list[Setting]:
    settings = []
    for key, option in OPTIONS.items():
        value = plan.value(key)
        if (
            option.passes_to != target
            or not plan.recipe.applies(key)
            or (option.quiet and value == option.default)
        ):
            continue
        if key in plan.choices and plan.choices[key].provisional:
            settings.append(Setting(option.name, "auto", "chosen below, from the rows' lengths"))
        elif key != "training.save_steps" or value != "auto":  # Then the clock decides.
            whole = key in ("training.num_train_epochs", "training.warmup_steps") and value % 1 == 0
            settings.append(Setting(option.name, int(value) if whole else value, _reason(plan, key)))
    return settings


def _quantization_settings(plan: Plan) -> list[Setting]:
    mode = plan.value("quantization.mode")
    details = _passed_to(plan, "BitsAndBytesConfig") if mode == "4bit" else []
    return [Setting(f"load_in_{mode}", True, _reason(plan, "quantization.mode")), *details]


def _lora_settings(plan: Plan) -> list[Setting]:
    settings = _passed_to(plan, "LoraConfig")
    if excluded := exclude_modules_for(plan.model):
        settings.append(Setting("exclude_modules", excluded, "adapt only the language model"))
    return settings


def _training_settings(plan: Plan) -> list[Setting]:
    times = plan.evaluations
    settings = _passed_to(plan, "trainer")
    if plan.data.selection.held_out != 0:
        settings.append(Setting("eval_steps", round(1 / times.value, 4), times.reason))
    if trackers := plan.recipe.output.report_to:
        settings.append(Setting("report_to", trackers))
    return settings
