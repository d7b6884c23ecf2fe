"""A Plan arranged for the templates to print."""

import base64
import textwrap
from functools import partial
from typing import Any, NamedTuple

from ..catalog.stack import pinned_packages
from ..data.records import Source, recognition_arguments
from ..data.report import EVALUATION_ROWS
from ..helpers.reading import shapes
from ..plan.facts import data_needs
from ..plan.plan import Plan
from ..recipe import REINFORCEMENT, WITH_REFERENCE
from .literals import Written
from .settings import reason_for, setting_groups


class Trainer(NamedTuple):
    """What the libraries call the parts of one kind of training."""

    name: str
    config: str
    loader: str = "AutoModelForCausalLM"
    task: str = "CAUSAL_LM"
    needs: str = ""  # The fields of which a row must have one, for keep_good_rows.


TRAINERS = {
    "sft": Trainer("SFTTrainer", "SFTConfig"),
    "seq2seq": Trainer(
        "Seq2SeqTrainer", "Seq2SeqTrainingArguments", "AutoModelForSeq2SeqLM", "SEQ_2_SEQ_LM", "messages"
    ),
    "dpo": Trainer("DPOTrainer", "DPOConfig", needs="chosen"),
    "kto": Trainer("KTOTrainer", "KTOConfig", needs="completion chosen"),
    "grpo": Trainer("GRPOTrainer", "GRPOConfig", needs="prompt"),
    "rloo": Trainer("RLOOTrainer", "RLOOConfig", needs="prompt"),
    "reward": Trainer(
        "RewardTrainer", "RewardConfig", "AutoModelForSequenceClassification", "SEQ_CLS", "chosen"
    ),
}


def template_variables(plan: Plan, with_data: bool, script: bool) -> dict[str, Any]:
    recipe = plan.recipe
    launches = recipe.processes > 1 and not script
    quantized = plan.value("quantization.mode") != "none" and not plan.model.prequantized
    attention = plan.value("model.attn_implementation")
    data, groups = _data_variables(plan, with_data), setting_groups(plan, quantized)
    pins = pinned_packages(
        [
            *recipe.output.report_to,
            *["gguf"] * recipe.output.ollama,
            *["private_file"] * ("private" in data["kinds"]),
            *["launch"] * launches,
            *["vllm"] * recipe.applies("generation.vllm_mode"),
        ]
    )
    on_drive = any(
        source.kind == "private" and source.name.startswith("/content/drive/")
        for source in data["sources"].values()
    )
    return {
        **data,
        **_method_variables(plan),
        "plan": plan,
        "recipe": recipe,
        "model": plan.model,
        "output": recipe.output,
        "training": recipe.training,
        "script": script,
        "launches": launches,  # A notebook that hands its training to several processes.
        "kaggle": recipe.on_kaggle and not script,
        "quantized": quantized,
        "precision": recipe.precision,
        # sdpa is what transformers takes unasked. Named, it is forced on audio towers too, which refuse it.
        "attention": None if attention == "sdpa" else attention,
        "uses_drive": (recipe.output.storage == "drive" or on_drive) and not script,
        "merging": recipe.output.merge or recipe.output.ollama,
        "pins": [Written(pin) for pin in pins],
        "packages": [line + " " for line in textwrap.wrap(" ".join(pins), 90, break_on_hyphens=False)],
        "checkpoint_gigabytes": plan.checkpoint_gigabytes,
        "trainer_settings": "training" if plan.provisional else "TRAINING",
        "groups": groups,
        "given": {setting.name for setting in groups["TRAINING"]},
        "tracking": _changed(plan, "output", "project logging_dir wandb_entity wandb_group wandb_tags"),
        "reason": partial(reason_for, plan),
        "duration": describe_minutes(plan.minutes),
    }


def _method_variables(plan: Plan) -> dict[str, Any]:
    recipe = plan.recipe
    kind, fresh = "seq2seq" if plan.model.seq2seq else recipe.method, not recipe.model.adapter
    return {
        "kind": kind,
        "trainer": TRAINERS[kind],
        "supervised": recipe.method == "sft",
        "compares": recipe.method in WITH_REFERENCE,
        "rewards": recipe.rewards.use if recipe.method in REINFORCEMENT else (),
        "top_layers": fresh and recipe.lora.top_layers != "all",
        "rewrites_base": fresh and recipe.lora.rewrites_base,
    }


def _data_variables(plan: Plan, with_data: bool) -> dict[str, Any]:
    selection = plan.data.selection
    sources = {"train": selection.train} | (
        {"evaluation": selection.evaluation} if selection.evaluation else {}
    )
    embedded = []
    if with_data and selection.packed and not selection.second_file:
        text = base64.b64encode(selection.packed[0]).decode()
        embedded = [text[start : start + 4000] for start in range(0, len(text), 4000)]
    return {
        "selection": selection,
        "sources": sources,
        "kinds": {source.kind for source in sources.values()},
        "chat": selection.train.shape != "text",
        # Only the notebook will know whether the rows are chats or plain text.
        "maybe_text": selection.train.shape is None
        and plan.recipe.method == "sft"
        and not plan.model.seq2seq,
        "unrecognised": any(source.mapping is None for source in sources.values()),
        "embedded": embedded,
        "evaluation_rows": EVALUATION_ROWS,
        "hub_arguments": _hub_arguments,
        "split_word": plan.task.split_word,
        "shape_functions": [name for name in vars(shapes) if name.startswith("from_")],
        "column_options": recognition_arguments(plan.recipe.data, data_needs(plan.task, plan.recipe)),
        "file_options": _changed(plan, "data", "sheet encoding delimiter"),
    }


def describe_minutes(minutes: tuple[float, float]) -> str:
    least, most = minutes
    if most < 1.5:
        return "about a minute"
    if most < 120:
        return f"{max(1, round(least))} to {round(most)} minutes"
    return f"{least / 60:,.1f} to {most / 60:,.1f} hours"


def _changed(plan: Plan, group: str, names: str) -> dict[str, Any]:
    changes = {key: value for key, value in plan.recipe.changes().items() if plan.recipe.applies(key)}
    return {name: changes[key] for name in names.split() if (key := f"{group}.{name}") in changes}


def _hub_arguments(source: Source) -> dict[str, str]:
    config = "" if source.config == "default" else source.config
    return {
        name: value
        for name, value in (("path", source.name), ("name", config), ("split", source.split))
        if value
    }
