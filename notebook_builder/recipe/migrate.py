"""All that is known of earlier releases and of dropped library names, so that what users stored opens whole.

| Release | A link                       | The browser's saved form | A notebook           |
|---------|------------------------------|--------------------------|----------------------|
| 1       | What is not the default      | `SavedForm`              | Every value          |
| 2       | The goal and what was set    | The State                | Those and its Origin |

When a default or a goal's value changes, add the old one to FORMER_DEFAULTS or FORMER_GOALS.
"""

from collections.abc import Collection, Mapping
from pathlib import PureWindowsPath

from pydantic import BaseModel

from .documents import Origin
from .file_options import SOURCE_DETAILS
from .goals import DEFAULT_METHOD, NO_GOAL, method_of, serves_goal
from .inputs import ENCODER, SMALL_MODEL
from .media import VISION_MODEL
from .presets import FIRST_GOAL, PRESETS
from .problems import Problem, quote
from .schema import OPTIONS, defaults_for, read_or_keep, suits

RELEASE = 3  # A link holds only what the user set, so it says whose defaults the rest were.
# What both earlier releases gave where neither the user nor the goal set a value.
FORMER_DEFAULTS: Mapping[str, object] = {
    "model.enable_thinking": False,
    "data.needs_answers": False,
    "data.merge_labels": False,
    "preference.desirable_weight": 1.0,
    "preference.undesirable_weight": 1.0,
    "output.storage": "runtime",
    "output.merge": False,
}
FOUR_BITS: Mapping[str, object] = {"quantization.mode": "4bit"}
# What their goals gave. The methods and learning rates are those of release 1 alone.
FORMER_GOALS: Mapping[str, Mapping[str, object]] = {
    "classifier": {"method": "sft", "model.id": SMALL_MODEL, "optimizer.learning_rate": 5e-4},
    "images": {"model.id": VISION_MODEL},
    "text": {"optimizer.learning_rate": 1e-4, **FOUR_BITS},
    "questions": {"documents.learn": "questions", **FOUR_BITS},
    **dict.fromkeys(("extraction", "tools", "preferences", "maths"), FOUR_BITS),
}
# A recipe that release 1 wrote spells out at least these, set or not.
ALWAYS_WRITTEN = {
    "method",
    "model.id",
    "data.source",
    "hardware.gpu",
    "quantization.mode",
    "optimizer.learning_rate",
}
# Only a recipe that spells out every value, as a notebook's does, has all of these.
SELDOM_SET = {"model.padding_side", "data.seed", "optimizer.adam_epsilon", "training.logging_steps"}
# The recipe.yaml of release 2's page has no other mark than this comment.
RELEASE_2_COMMENT = "# From the goal and the method. To set one yourself, take its # away."

OLD_KEYS = {
    "max_seq_length": "training.max_length",
    "warmup_ratio": "training.warmup_steps",
    "gradient_checkpointing": "training.activation_checkpointing",
    "enable_gradient_checkpointing": "training.activation_checkpointing",
    "load_in_4bit": "quantization.mode",
    "load_in_8bit": "quantization.mode",
    "load_best_model_at_end": "training.keep_best",
    "gradient_checkpointing_kwargs": "training.activation_checkpointing_kwargs",
    "trainer_kwargs": "extra",
}
_GONE = "transformers no longer has it"
# For each key: the old value, today's, and why (None where it is only another spelling).
OLD_VALUES: dict[str, dict[str, tuple[object, str | None]]] = {
    "optimizer.optim": {
        "adamw_hf": ("adamw_torch_fused", _GONE),
        "adamw_apex_fused": ("adamw_torch_fused", _GONE),
        "adamw_anyprecision": ("adamw_torch_fused", "it needs torchdistx, which Colab cannot install"),
    },
    "model.pad_token": {"none": ("auto", None)},
    "quantization.bnb_4bit_compute_dtype": {
        f"torch.{name}": (name, None) for name in ("float16", "bfloat16", "float32")
    },
    "output.report_to": {
        "none": ([], None),
        "all": (
            ["tensorboard", "wandb", "trackio", "mlflow", "comet_ml"],
            "these are the trackers that work outside Azure",
        ),
    },
}


def upgrade_values(values: Mapping[str, object]) -> tuple[dict[str, object], list[Problem]]:
    """Take values by dotted key, and give them back under today's names with a notice for each change."""
    today, problems = _rename_keys(values)
    if values.keys() >= SELDOM_SET:  # What it lacks did not exist when it was written.
        today.setdefault("data.merge_labels", False)
    for key, replacements in OLD_VALUES.items():
        old = today.get(key)
        old = old[0] if isinstance(old, list) and len(old) == 1 else old
        if isinstance(old, str) and old in replacements:
            today[key], reason = replacements[old]
            if reason:
                message = f"{old} was read as {today[key]}: {reason}."
                problems.append(Problem("notice", key, message, code="replaced_value"))
    return today, problems


def _rename_keys(values: Mapping[str, object]) -> tuple[dict[str, object], list[Problem]]:
    today = {key: value for key, value in values.items() if key.rpartition(".")[2] not in OLD_KEYS}
    problems = []
    switched_off = False
    for key, value in values.items():
        name = key.rpartition(".")[2]
        if name not in OLD_KEYS:
            continue
        new_key = OLD_KEYS[name]
        if name.startswith("load_in_"):
            switch = str(value).lower()
            if switch not in ("true", "false"):
                message = f"{quote(value)} will not do: use true or false."
                problems.append(Problem("error", key, message, code="invalid_value"))
                continue
            switched_off |= switch == "false"
            value = name.removeprefix("load_in_") if switch == "true" else None
        if name == "warmup_ratio" and not _is_fraction(value):
            message = f"{quote(value)} will not do: use a fraction from 0 to below 1."
            problems.append(Problem("error", key, message, code="invalid_value"))
        elif value is not None and today.setdefault(new_key, value) != value:
            message = f"{quote(value)} disagrees with {new_key}, which is its name today: keep only that one."
            problems.append(Problem("error", key, message, code="renamed_option_conflict"))
        else:
            message = f"This is now {new_key}, and was read as that."
            problems.append(Problem("notice", key, message, code="renamed_option"))
    if switched_off:
        today.setdefault("quantization.mode", "none")
    return today, problems


def _is_fraction(value: object) -> bool:
    try:
        return 0 <= float(str(value)) < 1
    except ValueError:
        return False


def release_of_link(document: Mapping[str, object]) -> int:
    """One that names only a goal was written by hand, and takes today's values."""
    if "goal" not in document:
        return 1
    return 2 if "method" in document and "release" not in document else RELEASE


def release_of_file(text: str) -> int:
    """Where it matters: a file that spells out every value means the same in any release."""
    return 2 if RELEASE_2_COMMENT in text else RELEASE


def former_values(release: int, goal: str = NO_GOAL, method: str = DEFAULT_METHOD) -> dict[str, object]:
    """What that release gave for the values that a link, a form or a recipe leaves out."""
    former = dict(FORMER_DEFAULTS) if release < RELEASE else {}
    if release == 2 and method == "classify":
        former["model.id"] = ENCODER
    if release == 2 and method == method_of(goal) and "quantization.mode" in FORMER_GOALS.get(goal, {}):
        former |= FOUR_BITS
    if release == 2 and method == "sft" and goal in ("images", "questions"):
        former |= FORMER_GOALS[goal]
    return former


def upgrade_document(document: object, text: str) -> object:
    """The document of a file's text, over the former values that it leaves out."""
    if not isinstance(document, dict):
        return document
    goal = str(document.get("goal"))
    method = str(document.get("method") or method_of(goal))
    former = former_values(release_of_file(text), goal, method)
    return {key: value for key, value in former.items() if suits(key, method)} | document


def guess_origin(values: Mapping[str, object], written: Collection[str], release: int) -> Origin:
    """The goal and the user's own keys, for a recipe that records neither.

    `values` has every option's value, and `written` the keys that the link or the file spells out.
    """
    defaults = defaults_for(str(values["method"]))
    changed = {key for key in OPTIONS if key != "method" and values[key] != defaults[key]}
    generated = release == 1 or set(written) >= ALWAYS_WRITTEN
    chosen = changed if generated else set(written)
    goal = _likely_goal(values, changed, generated)
    goals_keys = set(PRESETS[goal].changes if goal in PRESETS else ())
    # A default that stands where the goal has another value was chosen, too.
    own = (chosen | goals_keys) - _keys_from_goal(goal, values)
    unchosen = {key for key, value in FORMER_DEFAULTS.items() if values[key] == value}
    own -= unchosen if generated else unchosen - chosen
    if "data.source" in own:  # Columns belong to their data.
        own = (own - set(SOURCE_DETAILS)) | (chosen & set(SOURCE_DETAILS))
    return Origin(goal=goal, set=list(own))


def _keys_from_goal(goal: str, values: Mapping[str, object]) -> set[str]:
    """The keys at which `values` has what the goal gives, or gave in an earlier release."""
    given = [*PRESETS[goal].changes.items(), *FORMER_GOALS.get(goal, {}).items()] if goal in PRESETS else []
    file_name = PureWindowsPath(str(values.get("data.source"))).name  # An example names its sample by a path.
    return {
        key for key, value in given if value == values.get(key) or (key, value) == ("data.source", file_name)
    }


def _likely_goal(values: Mapping[str, object], changed: set[str], generated: bool) -> str:
    """One equal value, such as a rank, is chance."""

    def evidence(goal: str) -> int:
        shared = _keys_from_goal(goal, values) & changed
        telling = [key for key in shared if key == "data.source" or OPTIONS[key].multiline]
        return 2 * len(telling) + (len(shared) if generated or telling else 0)

    method = str(values["method"])
    best = max((goal for goal in PRESETS if serves_goal(method, goal)), key=evidence, default=None)
    if best and evidence(best) >= 2:
        return best
    return FIRST_GOAL if method == DEFAULT_METHOD else NO_GOAL


class SavedValues(BaseModel):
    values: dict[str, str | bool | list[str] | None] = {}  # Those that differed from the method's defaults.
    goal: str | None = None

    def typed(self) -> dict[str, object]:
        """An emptied dropdown was saved as None."""
        return {key: value for key, value in self.values.items() if key in OPTIONS and value is not None}

    def own(self, uploads: Collection[str]) -> dict[str, object]:
        """The values that its goal did not give."""
        values = {key: read_or_keep(key, value) for key, value in self.typed().items()}
        from_goal, source = _keys_from_goal(self.goal or NO_GOAL, values), values.get("data.source")
        goals_source = PRESETS[self.goal].changes.get("data.source") if self.goal in PRESETS else None
        if source and (source != goals_source or str(source) in uploads):
            from_goal -= {"data.source", *SOURCE_DETAILS}
        return {key: value for key, value in self.typed().items() if key not in (*from_goal, "method")}


class SavedForm(SavedValues):
    """What the browser kept. Release 2 wrote its version, and a State that needs only `former_values`."""

    version: int = 1
    files: dict[str, str] = {}  # Tokens by name.
    pending: dict[str, str | bool | list[str]] = {}
    aside: dict[str, SavedValues] = {}  # What the user had under each other method.

    @property
    def method(self) -> str:
        return str(self.values.get("method") or DEFAULT_METHOD)

    def choices(self) -> tuple[dict[str, object], list[str]]:
        """The goal, the method and the user's own values, and a note for each value that finds no place."""
        values, notes = self.own(self.files), []
        others = {method: form for method, form in self.aside.items() if method != self.method}
        for method, form in others.items():
            for key, value in form.own(self.files).items():
                if not suits(key, self.method):
                    values.setdefault(key, value)
                if values.get(key) != value:
                    label = OPTIONS[key].label
                    notes.append(f"All methods now share one form. For {method} you had {label}: {value}.")
        goal = self.goal if self.goal and serves_goal(self.method, self.goal) else NO_GOAL
        return {"goal": goal, "method": self.method, **values}, notes

    def shown(self) -> dict[str, object]:
        """Every option's value, as the form showed it."""
        values = {key: read_or_keep(key, value) for key, value in self.typed().items()}
        return defaults_for(self.method) | former_values(1) | {"method": self.method} | values
