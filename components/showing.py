"""Which options are in view. The page's script only paints what this says."""

from collections.abc import Mapping
from functools import cache
from typing import Literal

from notebook_builder.data.records import Source
from notebook_builder.data.selection import Selection
from notebook_builder.recipe import OPTIONS, HardwareOptions, RecipeError
from notebook_builder.recipe.schema import defaults_for, read_value, switched_off_by

from .values import FormValue, form_values

# By key, the first view that shows the option. The expert's shows the beginner's too; None is neither.
Views = dict[str, Literal["beginner", "expert"] | None]
GPU_COUNTS = ("hardware.gpu", "hardware.num_gpus", "hardware.num_nodes")
COLUMNS = tuple(key for key in OPTIONS if key.endswith("_column"))
COMING_BACK = ("data.more_source", "data.earlier_run")  # A first run has no use for them.
LABELS = "classify.labels"
HUB_PARTS = ("data.config", "data.split")
# The arguments of a source's mapping that stand for each column option.
FOUND_AS = {
    "prompt_column": ("prompt", "instruction"),
    "response_column": ("response", "chosen", "answer", "column", "chat"),
}


def options_in_effect(form: Mapping[str, FormValue]) -> list[str]:
    """The form need not be valid: a half-typed value counts as its default."""

    @cache
    def value_of(key: str) -> object:
        try:
            return read_value(key, form[key])
        except RecipeError:
            return OPTIONS[key].default

    hardware = HardwareOptions.model_validate({OPTIONS[key].name: value_of(key) for key in GPU_COUNTS})

    def has_effect(key: str) -> bool:
        if key == "output.hub_model_id" and value_of("output.storage") == "hub":
            return True  # It names the checkpoints' repository too.
        if key.startswith("hardware.") and key not in GPU_COUNTS and hardware.processes == 1:
            return False
        return switched_off_by(key, value_of) is None

    return list(filter(has_effect, OPTIONS))


def changed_values(form: Mapping[str, FormValue]) -> dict[str, FormValue]:
    """Those that are not the method's default."""
    defaults = form_values(defaults_for(str(form["method"])))
    return {key: value for key, value in form.items() if value != defaults[key]}


def form_views(form: Mapping[str, FormValue], is_reopened: bool = False) -> Views:
    """Has only the options that have an effect. `is_reopened` says that the rows came with a notebook."""
    changed, views = changed_values(form), Views()
    for key in options_in_effect(form):
        if key in HUB_PARTS:
            views[key] = "beginner" if key in changed else None
        elif key in (*COLUMNS, LABELS) or (key in COMING_BACK and not is_reopened):
            views[key] = "beginner" if key in changed else "expert"
        else:
            views[key] = "expert" if OPTIONS[key].expert else "beginner"
    return views


def source_views(source: Source) -> Views:
    """What the data brings into view besides, once it has been read."""
    on_hub, views = source.kind == "hub", Views()
    if not (on_hub and source.mapping):
        views.update(dict.fromkeys(COLUMNS, "beginner"))
    if source.shape == "classes" and source.dropped:  # They may be rows that have no label yet.
        views[LABELS] = "beginner"
    if on_hub:
        views["data.config"] = "beginner" if len(source.configs) > 1 else "expert"
        views["data.split"] = "beginner" if len(source.splits) > 1 else "expert"
    return views


def column_hints(selection: Selection) -> dict[str, str]:
    """By option, what its empty box says: the column that was found, or whether one is needed."""
    hints = {}
    for prefix, source in (("data.", selection.train), ("data.eval_", selection.evaluation)):
        arguments = source.mapping[1] if source and source.mapping else {}
        needed = bool(source and source.columns and not source.mapping)
        for name, parts in FOUND_AS.items():
            found = next((arguments[part] for part in parts if arguments.get(part)), None)
            found = found if source and found in source.columns else None
            hints[prefix + name] = f"Found: {found}" if found else "Choose one" if needed else "Not needed"
    return hints
