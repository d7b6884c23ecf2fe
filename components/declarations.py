"""What the page's script is told of the options and the limits."""

from typing import Any

from notebook_builder.catalog.gpus import catalog_gpus
from notebook_builder.recipe import OPTIONS, Option
from notebook_builder.recipe.file_options import FILE_OPTIONS

from .form import Form
from .server.search import catalog_suggestions, datasets_by_method
from .server.uploads import KEEP_SECONDS, MAX_UPLOAD_BYTES
from .values import DEFAULTS, form_value, is_typed


def declarations(form: Form) -> dict[str, Any]:
    gpus = [(gpu.name, "" if gpu.is_cpu else f"{gpu.capacity_gib:.0f} GiB") for gpu in catalog_gpus()]
    listed = [option for option in OPTIONS.values() if option.closed and is_typed(option)]
    words = {option.key: [(word, "") for word in option.words] for option in listed}
    return {
        "options": {key: _declared(OPTIONS[key], form.group_of.get(key)) for key in form.widgets},
        "files": {key: option.part for key, option in FILE_OPTIONS.items()},
        "suggestions": {**words, **catalog_suggestions(), "hardware.gpu": gpus},
        "datasets": datasets_by_method(),
        "mostUploadBytes": MAX_UPLOAD_BYTES,
        "keepMinutes": KEEP_SECONDS // 60,
    }


def _declared(option: Option, group: str | None) -> dict[str, Any]:
    return {
        "label": option.label,
        "default": DEFAULTS[option.key],
        "byMethod": {method: form_value(option, value) for method, value in option.by_method.items()},
        "expert": option.expert,
        "conditions": [
            (key, [form_value(OPTIONS[key], value) for value in wanted]) for key, wanted in option.conditions
        ],
        "group": group,
    }
