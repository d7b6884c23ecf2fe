"""From a nested or dotted mapping, and its overrides, to checked values."""

import difflib
import re
from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from .documents import literal_of, parse_yaml
from .goals import DEFAULT_METHOD, read_goal, with_goal
from .mappings import read_mapping
from .media import MEDIA_MODEL_NAME
from .methods import TopOptions
from .migrate import OLD_KEYS, upgrade_values
from .option import Section
from .problems import Problem, RecipeError, quote, raise_errors
from .schema import OPTIONS, SECTIONS
from .spelling import take_branches

Overrides = Iterable[str] | Mapping[str, object]
# Common names that are spelt nothing like ours.
SYNONYMS = {"rank": "lora.r", "lr": "optimizer.learning_rate", "dataset": "data.source"}


def read_values(document: object) -> tuple[dict[str, object], list[Problem]]:
    """What a document says, by today's dotted keys, and its notices. The keys are checked, and no value is."""
    values, problems = _by_dotted_key(document)
    problems += _fold_into_mappings(values, {}) + _check_keys(values)
    raise_errors(problems)
    return values, problems


def _by_dotted_key(document: object) -> tuple[dict[str, object], list[Problem]]:
    if not isinstance(document, Mapping):
        message = f"A recipe is a mapping such as `lora: {{r: 16}}`, not {quote(document)}."
        raise RecipeError.about("", message, code="not_a_recipe")
    return upgrade_values(_flatten(document))


def _check_keys(values: dict[str, object]) -> list[Problem]:
    """Takes the version out of `values`."""
    problems = []
    if (version := values.pop("version", None)) is not None and str(version) != "1":
        message = f"{quote(version)} will not do: this release reads recipes of version 1."
        problems.append(Problem("error", "version", message, code="unknown_version"))
    return problems + [
        _unknown_key(key, values[key]) for key in values if key not in OPTIONS and key != "goal"
    ]


def read_fields(document: object, overrides: Overrides) -> tuple[dict[str, object], list[Problem]]:
    """The fields of a Recipe, and the notices. Raises RecipeError with every error."""
    stored, problems = _by_dotted_key(document)
    changes, notes = _by_dotted_key(read_overrides(overrides))
    if "goal" in stored or "goal" in changes:
        own = stored | changes
        values = _with_method_defaults({}, with_goal(read_goal(own.pop("goal")), own))
    else:
        values = _with_method_defaults(stored, changes)
    values, conflicts = take_branches(values)
    problems += notes + conflicts + _fold_into_mappings(values, changes) + _check_keys(values)
    sections: dict[str, object] = {}
    groups: dict[str, type[Section]] = {"": TopOptions, **SECTIONS}
    for group, section in groups.items():
        given = {
            name: values[option.key] for name, option in section.options().items() if option.key in values
        }
        try:
            sections |= {group: section(**given)} if group else dict(section(**given))
        except ValidationError as error:
            for name in dict.fromkeys(str(detail["loc"][0]) for detail in error.errors()):
                problems.append(section.options()[name].refusal(given[name]))
    raise_errors(problems)
    return sections, problems


def _with_method_defaults(stored: dict[str, object], changes: dict[str, object]) -> dict[str, object]:
    """A value that is left out, or that stood at the default of a method now replaced, takes the method's own."""
    values = stored | changes
    before, after = (str(layer.get("method") or DEFAULT_METHOD).strip().lower() for layer in (stored, values))
    for key, option in OPTIONS.items():
        if not option.by_method:
            continue
        value = values.get(key)
        left_out = value is None or (option.kind is not str and str(value).strip() == "")
        was_default = key not in changes and literal_of(str(value)) == option.default_for(before)
        if left_out or was_default:
            values[key] = option.default_for(after)
    key = "optimizer.learning_rate"
    at_default = literal_of(str(stored.get(key))) == OPTIONS[key].default
    unchosen = key not in stored or (at_default and not _needs_auto_learning_rate(stored))
    if key not in changes and unchosen and _needs_auto_learning_rate(values):
        values[key] = "auto"
    return values


def _needs_auto_learning_rate(values: Mapping[str, object]) -> bool:
    """The option's fixed default learning rate suits none of these tasks."""
    name = str(values.get("model.id")).rpartition("/")[2]
    return bool(re.search(MEDIA_MODEL_NAME, name)) or values.get("documents.learn") in ("lookup", "questions")


def _fold_into_mappings(values: dict[str, object], changes: dict[str, object]) -> list[Problem]:
    """Move each key such as extra.data_seed into the mapping that it names."""
    problems = []
    for key in [key for key in values if key not in OPTIONS]:
        holder, _, name = key.rpartition(".")
        if holder in OPTIONS and OPTIONS[holder].kind is dict:
            value = values.pop(key)
            try:
                typed = parse_yaml(value or "''") if key in changes and isinstance(value, str) else value
                values[holder] = read_mapping({**read_mapping(values.get(holder)), name: typed})
            except ValueError:
                problems.append(OPTIONS[holder].refusal({name: value}))
    return problems


def read_overrides(overrides: Overrides) -> Mapping[str, object]:
    if isinstance(overrides, Mapping):
        return overrides
    pairs = [
        override.partition("=") for override in ([overrides] if isinstance(overrides, str) else overrides)
    ]
    for key, equals, _ in pairs:
        if not equals:
            message = f"{quote(key)} is not an override. Write key=value, such as lora.r=8."
            raise RecipeError.about("", message, code="invalid_override")
    return {key.strip(): value for key, _, value in pairs}


def _flatten(document: Mapping[object, object]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in document.items():
        if isinstance(value, Section):
            value = value.model_dump(exclude_unset=True)
        if key in SECTIONS and (value is None or isinstance(value, Mapping)):
            flat |= {f"{key}.{name}": inner for name, inner in (value or {}).items()}
        else:
            flat[str(key)] = value
    return flat


def _unknown_key(key: str, value: object) -> Problem:
    if key in SECTIONS:
        example = next(iter(SECTIONS[key].options().values())).key
        message = f"{quote(value)} will not do: this is a group, with keys such as {example}."
        return Problem("error", key, message, code="value_for_group")
    known = {name: name for name in [*OPTIONS, "version", "goal", *SECTIONS]}
    known |= {f"{new.partition('.')[0]}.{old}": new for old, new in OLD_KEYS.items()}

    def likeness(candidate: str) -> float:
        # The last part counts most, so that a right name in the wrong group finds its place.
        names = key.rpartition(".")[2], candidate.rpartition(".")[2]
        contained = len(names[0]) > 3 and names[0] in names[1]
        by_name = difflib.SequenceMatcher(None, *names).ratio()
        return by_name + difflib.SequenceMatcher(None, key, candidate).ratio() + contained / 2

    nearest = SYNONYMS.get(key.rpartition(".")[2]) or known[max(known, key=likeness)]
    shown = key if key.isprintable() else quote(key)
    return Problem("error", shown, f"There is no such option. Did you mean {nearest}?", code="unknown_option")
