"""A Plan arranged for the templates to print."""

import textwrap
from functools import partial

from lora_kit.evaluate.grading import METRICS_BY_KIND, OVERLAP
from lora_kit.train.schedule import TRIAL_FACTORS

from ..catalog.stack import pinned_packages
from ..plan.auto_values import BATCHING
from ..plan.plan import Plan
from ..plan.storage import export_route
from ..plan.waiting import minutes_by_stage, whole_minutes
from ..recipe.destinations import destinations
from .launching import launch_command
from .library import kit_name, library_folder, missing_imports, packed_library
from .literals import Written, base64_lines
from .settings import Setting, reason_for, setting_groups


def template_variables(plan: Plan, with_data: bool, script: bool) -> dict[str, object]:
    settings, selection = plan.recipe, plan.data.selection
    sources = [source for source in (selection.train, selection.evaluation) if source]
    inside = selection.packed if with_data and not selection.second_file else None
    launches = settings.processes > 1 and not script
    quantized = plan.value("quantization.mode") != "none" and not plan.model.prequantized
    attention, fresh = plan.value("model.attn_implementation"), not settings.model.adapter
    groups, private = setting_groups(plan, quantized), [s for s in sources if s.kind == "private"]
    answers = plan.workload.answers
    private_new_rows = "" if selection.new_rows else selection.new_rows_name
    writes_workbook = any("stored" in row for row in selection.new_rows[:1])
    needs, kinds = plan.workload.needs, [answers.kind] if answers else []
    extras = {
        "labels": "labels" in kinds or None in kinds or bool(plan.workload.head),
        "overlap": any(kind is None or OVERLAP in METRICS_BY_KIND.get(kind, ()) for kind in kinds),
        **dict.fromkeys(plan.task.extras, True),
        "gguf": settings.output.ollama,
        "private_file": bool(private or plan.workload.writing or writes_workbook),
        "documents": selection.may_hold_documents,
        "launch": launches,
        "vllm": settings.applies("generation.vllm_mode"),
    }
    pins = pinned_packages([*settings.output.report_to, *(name for name in extras if extras[name])])
    output, route = plan.settings.output, None if script else export_route(plan)
    if script and settings.output.storage == "auto":  # A script cannot mount Drive.
        output = output.model_copy(update={"storage": "runtime"})
    private_paths = [private_new_rows, *(source.name for source in private)]
    reads_drive = any(path.startswith("/content/drive/") for path in private_paths)
    # A large export must not cost the checkpoints their place on Drive.
    exports_apart = output.storage == route == "drive" and settings.output.storage == "auto" and not script
    needs_drive = reads_drive or settings.output.storage == "drive"
    return {
        "selection": selection,
        "embedded": base64_lines(inside[0]) if inside else [],
        "token_budget": {
            name: size
            for name, size in plan.decision.token_budget.items()
            if name not in (*needs, "first", "each", "usual")
        },
        "library_folder": library_folder(),
        "library": packed_library() if with_data else [],
        "reward_imports": missing_imports(settings.rewards.code) if settings.applies("rewards.code") else [],
        "speedups": _speedups(plan),
        "shares": "shared_prefixes" in plan.decision.run.speedups,
        "trial_factors": TRIAL_FACTORS,
        "plan": plan,
        "task": plan.task,
        "settings": settings,
        "model": plan.model,
        "output": output,
        "training": settings.training,
        "script": script,
        "launch_command": Written(launch_command(plan)),  # One line, which only a script's comment shows.
        "destinations": destinations(settings.model_copy(update={"output": output})),
        "launches": launches,  # A notebook that hands its training to several processes.
        "kaggle": settings.on_kaggle and not script,
        "quantized": quantized,
        "may_quantize": settings.quantization.mode == "auto"
        and plan.value("quantization.mode") == "none"
        and not (plan.model.mxfp4 or settings.lora.rewrites_base or settings.sharded),
        "precision": settings.precision,
        # sdpa is what transformers takes unasked. Named, it is forced on audio towers too, which refuse it.
        "attention": None if attention == "sdpa" else attention,
        "top_layers": fresh and settings.lora.top_layers != "all",
        "rewrites_base": fresh and settings.lora.rewrites_base,
        "saves_by_clock": settings.training.save_strategy == "steps"
        and settings.training.save_steps == "auto",
        "uses_drive": (needs_drive or "drive" in (output.storage, route)) and not script,
        "exports_apart": exports_apart,
        "needs_drive": needs_drive,
        "export_route": route,
        "merging": settings.output.merge or settings.output.ollama,
        "pins": [Written(pin) for pin in pins],
        "packages": [line + " " for line in textwrap.wrap(" ".join(pins), 90, break_on_hyphens=False)],
        "planned": _planned(plan, groups["TRAINING"]),
        "groups": groups,
        "given": {setting.name for setting in groups["TRAINING"]},
        "tracking": _changed(plan, "output", "project logging_dir wandb_entity wandb_group wandb_tags"),
        "reason": partial(reason_for, plan),
        "duration": describe_minutes(plan.minutes),
        "writing_duration": plan.workload.writing and describe_minutes(minutes_by_stage(plan)["write"]),
        "whole_duration": describe_minutes(whole_minutes(plan)),
    }


def _planned(plan: Plan, training: list[Setting]) -> dict[str, object]:
    """The model, and the settled choices that follow from its context and memory."""
    choices = {setting.name: plan.choices.get(f"training.{setting.name}") for setting in training}
    return {"model": plan.model.id} | {
        name: choice.value
        for name, choice in choices.items()
        if name in BATCHING and choice and not choice.provisional
    }


def _speedups(plan: Plan) -> Written:
    """Those in use, as the arguments of speed_up."""
    limits = {"selective_recompute": str(plan.decision.run.recompute_limits)}
    used = [kit_name(name) + limits.get(name, "") for name, choice in plan.speedups.items() if choice.value]
    return Written(", ".join(used))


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
