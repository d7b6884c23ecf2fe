"""The recipe as short YAML, the command line that builds the same notebook, and the download's name."""

import re
import shlex
from collections.abc import Mapping
from pathlib import PureWindowsPath

from markupsafe import Markup

from notebook_builder.recipe import OPTIONS, Recipe
from notebook_builder.recipe.documents import dump_yaml
from notebook_builder.recipe.goals import method_of
from notebook_builder.recipe.media import AUTO_FOR_IMAGES
from notebook_builder.recipe.schema import read_or_keep
from notebook_builder.recipe.state import State

from ..state.form_state import FormState
from ..values import form_values
from .elements import note

ALWAYS_SHOWN = (
    "model.id",
    "data.source",
    "hardware.gpu",
    "quantization.mode",
    "lora.r",
    "optimizer.learning_rate",
)


def file_name(recipe: Recipe, ending: str) -> str:
    """After the output folder where the user named one, and otherwise after the model and the data."""
    if "output.output_dir" in recipe.changes():
        name = PureWindowsPath(recipe.output.output_dir).name
    else:
        automatic = {"auto": recipe.method, AUTO_FOR_IMAGES: "images"}
        model = automatic.get(recipe.model.id) or _last_name(recipe.model.id)
        name = f"{model}-{_last_name(recipe.data.source).partition('.')[0]}"
    return (re.sub(r"[^\w.-]+", "-", name).strip(".-")[:80] or "notebook") + ending


def _last_name(place: str) -> str:
    """Of a path, a Hub id or a Hub address."""
    return PureWindowsPath(re.sub(r"/(tree|blob|resolve|commit|viewer)(/.*)?$|[?#].*", "", place)).name


def state_yaml(state: State) -> str:
    """Each line is the user's own. What the goal and the method give stands below, in comments."""
    own, resolved = {**state.inherited, **state.values}, state.resolved()
    values = {key: read_or_keep(key, own[key]) if own[key] != "" else "" for key in OPTIONS if key in own}
    given = {
        key: value
        for key, value in resolved.items()
        if key not in (*own, "method") and (key in ALWAYS_SHOWN or value != OPTIONS[key].default)
    }
    text = _nested_yaml({**state.heading(), **values})
    if not given:
        return text
    comments = "".join(f"# {line}\n" for line in dump_yaml(given).splitlines())
    return f"{text}\n# From the goal and the method. Uncomment a line to set it yourself.\n{comments}"


def _nested_yaml(values: Mapping[str, object]) -> str:
    document: dict[str, object] = {"version": 1}
    groups: dict[str, dict[str, object]] = {}
    for key, value in values.items():
        group, _, name = key.rpartition(".")
        plain = list(value) if isinstance(value, tuple) else dict(value) if isinstance(value, dict) else value
        (groups.setdefault(group, {}) if group else document)[name] = plain
    return dump_yaml(document | groups)


def command_panel(recipe: Recipe, ending: str, state: FormState) -> Markup:
    words, own = ["lora-notebook", "build", f"goal={state.goal}"], state.document()
    values = {key: recipe.get(key) for key in OPTIONS if key in own}
    if state.method == method_of(state.goal):
        values.pop("method", None)
    for key, value in form_values(values).items():
        text = ",".join(value) if isinstance(value, list) else value
        words.append(f"{key}={str(text).lower() if isinstance(text, bool) else text}")
    command = shlex.join([*words, "-o", file_name(recipe, ending)])
    shown = Markup("<h3>The same from the command line</h3><pre>{}</pre>").format(command)
    if not state.files:
        return shown
    unlike = {upload.name: upload.made_of for upload in state.files.values() if upload.made_of}
    sentences = [
        "Run it in the folder that holds your files.",
        *(f"{name} is {what}." for name, what in unlike.items()),
    ]
    return shown + note(" ".join(sentences))
