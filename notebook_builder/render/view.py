"""A Plan arranged for the templates to print."""

import textwrap
from functools import partial
from types import SimpleNamespace

from lora_kit.evaluate.classifier_metrics import METRICS_BY_PROBLEM
from lora_kit.evaluate.grading import METRICS_BY_KIND
from lora_kit.evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE
from lora_kit.evaluate.preferences import ANSWER_LOSS, MOVED_TO_BETTER, PREFERS_BETTER
from lora_kit.evaluate.rewarded import REWARD, REWARD_ERROR
from lora_kit.io.paths import named_columns, path_root
from lora_kit.train.schedule import TRIAL_FACTORS

from ..data.evaluation import evaluation_options
from ..data.media import media_arguments
from ..data.records import Source, file_arguments, recognition_arguments
from ..data.text_checks import has_inline_reasoning
from ..plan.plan import Plan
from ..plan.waiting import minutes_by_stage, whole_minutes
from ..recipe.destinations import destinations
from .launching import launch_command
from .library import kit_name, library_folder, missing_imports, packed_library
from .literals import Written, base64_lines

# These give every row one prompt with one answer.
SINGLE_EXCHANGES = ("from_columns", "from_alpaca", "from_template", "from_classes")


def template_variables(plan: Plan, with_data: bool, script: bool) -> dict[str, object]:
    settings = plan.recipe
    sources, delivery, groups = plan.sources, plan.delivery(script), plan.arguments
    output, route, exports_apart, needs_drive, _, launches, _, pins = delivery
    private_documents = [s for s in sources.values() if s.kind == "private" and s.passage_tokens]
    quantized, private_new_rows = plan.quantized, plan.private_new_rows
    return {
        **_data_variables(plan, sources, with_data),
        "token_budget": plan.token_budget,
        "library_folder": library_folder(),
        "library": packed_library() if with_data else [],
        "reward_imports": missing_imports(settings.rewards.code) if settings.applies("rewards.code") else [],
        "speedups": _speedups(plan),
        "shares": "shared_prefixes" in plan.decision.run.speedups,
        "metrics_by_kind": METRICS_BY_KIND,
        "metrics_by_problem": METRICS_BY_PROBLEM,
        "trial_factors": TRIAL_FACTORS,
        "plan": plan,
        "task": _old_task(plan),
        "settings": settings,
        "model": plan.model,
        "output": output,
        "training": settings.training,
        "script": script,
        "launch_command": Written(launch_command(plan)),  # One line, which only a script's comment shows.
        "destinations": destinations(settings.model_copy(update={"output": output})),
        "launches": launches,  # A notebook that hands its training to several processes.
        "kaggle": delivery.kaggle,
        "quantized": quantized,
        "may_quantize": plan.may_quantize,
        "precision": settings.precision,
        "attention": plan.attention,
        "top_layers": plan.top_layers,
        "rewrites_base": plan.rewrites_base,
        "saves_by_clock": plan.saves_by_clock,
        "uses_drive": delivery.uses_drive,
        "exports_apart": exports_apart,
        "export_folder": Written("export_folder" if exports_apart else "folder"),
        "needs_drive": needs_drive,
        "export_route": route,
        "merging": plan.merging,
        "pins": [Written(pin) for pin in pins],
        "packages": [line + " " for line in textwrap.wrap(" ".join(pins), 90, break_on_hyphens=False)],
        "planned": plan.planned,
        "show": "print_table" if script else "show_table",
        "groups": groups,
        "given": {setting.name for setting in groups["TRAINING"]},
        "tracking": _changed(plan, "output", "project logging_dir wandb_entity wandb_group wandb_tags"),
        "reason": plan.reason,
        "duration": describe_minutes(plan.minutes),
        "private_documents": private_documents,
        "private_new_rows": private_new_rows,
        "predict_file_options": file_arguments(settings.predict),
        "writing_duration": plan.workload.writing and describe_minutes(minutes_by_stage(plan)["write"]),
        "whole_duration": describe_minutes(whole_minutes(plan)),
    }


def _old_task(plan: Plan) -> SimpleNamespace:
    """What the old templates read of a Task. It goes with them."""
    name, plain = plan.task.name, (LOSS, EXACT_MATCH, STOP_RATE)
    preferred = (LOSS, PREFERS_BETTER, MOVED_TO_BETTER, ANSWER_LOSS, EXACT_MATCH, STOP_RATE)
    causal, scoring = ("CausalLM", "CAUSAL_LM"), ("SequenceClassification", "SEQ_CLS")
    loader, adapter_type, trainer, metrics = {
        "SFT": (*causal, "SFT", plain),
        "QUESTIONS": (*causal, "SFT", (LOSS, STOP_RATE)),
        "DPO": (*causal, "DPO", preferred),
        "KTO": (*causal, "KTO", preferred),
        "GRPO": (*causal, "GRPO", (REWARD, REWARD_ERROR, STOP_RATE)),
        "RLOO": (*causal, "RLOO", (REWARD, REWARD_ERROR, STOP_RATE)),
        "REWARD": (*scoring, "Reward", (LOSS, PREFERS_BETTER)),
        "CLASSIFY": (*scoring, "", ()),
        "SEQ2SEQ": ("Seq2SeqLM", "SEQ_2_SEQ_LM", "Seq2Seq", plain),
        "IMAGES": ("ImageTextToText", "CAUSAL_LM", "Picture", plain),
        "SPEECH": ("SpeechSeq2Seq", None, "", (LOSS,)),
    }[name.removesuffix("_encoder").upper()]
    return SimpleNamespace(
        name=name,
        method=plan.task.method,
        config=plan.task.config,
        loader=f"AutoModelFor{loader}",
        adapter_type=adapter_type,
        trainer=f"{trainer}Trainer",
        metrics=metrics,
        shapes=plan.needs.shapes,
        chats=plan.workload.chats,
        thinks="model.enable_thinking" not in plan.task.fixed,
    )


def _speedups(plan: Plan) -> Written:
    """Those in use, as the arguments of speed_up."""
    limits = {"selective_recompute": str(plan.decision.run.recompute_limits)}
    used = [kit_name(name) + limits.get(name, "") for name, choice in plan.speedups.items() if choice.value]
    return Written(", ".join([*used, "packed=True"] if "kit.row_attention" in used else used))


def _data_variables(plan: Plan, sources: dict[str, Source], with_data: bool) -> dict[str, object]:
    selection = plan.data.selection
    inside = selection.packed if with_data and not selection.second_file else None
    functions = [source.mapping[0] if source.mapping else None for source in sources.values()]
    options, needs = plan.recipe.data, plan.needs
    column_options = media_arguments if plan.data.media else partial(recognition_arguments, needs=needs)
    return {
        "selection": selection,
        "sources": sources,
        "kinds": {source.kind for source in sources.values()},
        "chat": plan.chat,
        "single_exchanges": all(function in SINGLE_EXCHANGES for function in functions)
        and not any(map(has_inline_reasoning, sources.values())),
        "unrecognised": None in functions,
        "embedded": base64_lines(inside[0]) if inside else [],
        "evaluation_rows": selection.evaluation_limit,
        "hub_arguments": _hub_arguments,
        "split_word": plan.needs.split_word,
        "follows_paths": _follows_paths,
        "column_options": column_options(options),
        "eval_column_options": column_options(evaluation_options(options)),
        "file_options": file_arguments(options),
        "eval_file_options": file_arguments(evaluation_options(options)),
    }


def _follows_paths(source: Source) -> bool:
    return any(name != path_root(name) for name in named_columns(source.mapping[1] if source.mapping else {}))


def describe_minutes(minutes: tuple[float, float]) -> str:
    least, most = minutes
    if most < 1.5:
        return "about a minute"
    if most < 120:
        return f"{max(1, round(least))} to {round(most)} minutes"
    return f"{least / 60:,.1f} to {most / 60:,.1f} hours"


def _changed(plan: Plan, group: str, names: str) -> dict[str, object]:
    changes = {key: value for key, value in plan.recipe.changes().items() if plan.recipe.applies(key)}
    return {name: changes[key] for name in names.split() if (key := f"{group}.{name}") in changes}


def _hub_arguments(source: Source) -> dict[str, str]:
    config = "" if source.config == "default" else source.config
    return {
        name: value
        for name, value in (("path", source.name), ("name", config), ("split", source.split))
        if value
    }
