"""The names under which the templates print a Plan."""

import textwrap

from lora_kit.train.schedule import TRIAL_FACTORS

from ..plan.plan import Plan
from ..plan.waiting import minutes_by_stage, whole_minutes
from ..recipe.destinations import destinations
from .launching import launch_command
from .library import kit_name, library_folder, missing_imports, packed_library
from .literals import Written, base64_lines

TRACKER_OPTIONS = ("project", "logging_dir", "wandb_entity", "wandb_group", "wandb_tags")


def template_variables(plan: Plan, with_data: bool, script: bool) -> dict[str, object]:
    settings, selection, delivery = plan.recipe, plan.data.selection, plan.delivery(script)
    inside = selection.packed if with_data and not selection.second_file else None
    changed = {key: value for key, value in settings.changes().items() if settings.applies(key)}
    return {
        **delivery._asdict(),
        "plan": plan,
        "task": plan.task,
        "settings": settings,
        "training": settings.training,
        "model": plan.model,
        "selection": selection,
        "reason": plan.reason,
        "script": script,
        "library_folder": library_folder(),
        "library": packed_library() if with_data else [],
        "embedded": base64_lines(inside.content) if inside else [],
        "reward_imports": missing_imports(settings.rewards.code) if settings.applies("rewards.code") else [],
        "speedups": _speedups(plan),
        "shares": "shared_prefixes" in plan.decision.run.speedups,
        "trial_factors": TRIAL_FACTORS,
        "launch_command": Written(launch_command(plan)),  # One line, which only a script's comment shows.
        "destinations": destinations(settings.model_copy(update={"output": delivery.output})),
        "pins": [Written(pin) for pin in delivery.pins],
        "packages": [
            line + " " for line in textwrap.wrap(" ".join(delivery.pins), 90, break_on_hyphens=False)
        ],
        "given": {setting.name for setting in plan.arguments["TRAINING"]},
        "tracking": {name: changed[key] for name in TRACKER_OPTIONS if (key := f"output.{name}") in changed},
        "duration": describe_minutes(plan.minutes),
        "writing_duration": plan.writing and describe_minutes(minutes_by_stage(plan)["write"]),
        "extra_time": describe_extra_time(plan),
        "whole_duration": describe_minutes(whole_minutes(plan)),
    }


def _speedups(plan: Plan) -> Written:
    """Those in use, as the items of a list."""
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


def describe_extra_time(plan: Plan) -> str:
    """To follow a duration."""
    minutes = plan.recipe.training.extra_minutes
    return f", and up to {minutes:g} more minutes while it still improves" if plan.validates else ""
