"""How an option is declared. Validation, widgets, command-line help and docs all read this."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from types import UnionType
from typing import Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from .mappings import read_mapping
from .problems import Problem, quote
from .spelling import as_number, as_word

Auto = Literal["auto"]
Names = tuple[str, ...]
Target = Literal["BitsAndBytesConfig", "LoraConfig", "trainer", "accelerator_config"]
Condition = tuple[str, tuple[object, ...]]  # It holds while that key has, or lists, one of those values.

PLACE = r"[^\x00-\x1f]{1,1000}"  # A Hub id or a path.
_IN_WORDS = {
    bool: "true or false",
    str: "text",
    tuple: "a list of names",
    dict: "a mapping of names to plain values, such as {name: 1}",
}


@dataclass(frozen=True)
class Option:
    label: str
    help: str
    expert: bool = False
    low: float | None = None
    high: float | None = None
    pattern: tuple[str, str] | None = None  # A regular expression, and what it accepts in words.
    multiline: bool = False
    applies: Condition | None = None
    methods: tuple[str, ...] = ()  # Only for these methods; none means all.
    by_method: Mapping[str, object] = field(default_factory=dict, hash=False)  # A method's own default.
    needs_consent: bool = False  # It can run code or send data away, so a stranger's value must be accepted.
    passes_to: Target | None = None  # The library object that takes the value under the same name.
    quiet: bool = False  # The default is the library's too, so notebooks leave it out.
    units: tuple[str, ...] = ()  # What may follow a typed number.
    # The rest is read from the field that the option is declared on.
    key: str = ""
    default: Any = None
    kind: type = str  # bool, int, float, str, tuple or dict
    words: tuple[str, ...] = ()  # Fixed choices, or words such as "auto" that stand beside the kind.
    closed: bool = False  # Nothing but `words` will do.

    @property
    def name(self) -> str:
        return self.key.rpartition(".")[2]

    def default_for(self, method: str) -> Any:
        return self.by_method.get(method, self.default)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """It has an effect while all of these hold, and the options that they name have one."""
        by_method = (("method", self.methods),) if self.methods else ()
        return (*by_method, self.applies) if self.applies else by_method

    @property
    def accepts(self) -> str:
        """What would do, as the end of a sentence."""
        words = ", ".join(self.words)
        if self.closed:
            return f"{'any' if self.kind is tuple else 'one'} of {words}"
        if self.kind in (int, float):
            noun = "a whole number" if self.kind is int else "a number"
            kind = f"{noun} from {self.low:,.10g} to {self.high:,.10g}"
        else:
            plain = _IN_WORDS[self.kind]
            kind = self.pattern[1] if self.pattern else plain
        return f"{words}, or {kind}" if words else kind

    def refusal(self, value: object) -> Problem:
        message = f"{quote(value)} will not do: use {self.accepts}."
        return Problem("error", self.key, message, code="invalid_value")


def option(default: Any, label: str, help: str, **details: Any) -> Any:
    declared = Field(default, title=label, description=help)
    declared.metadata.append(Option(label, help, **details))
    return declared


# An expert's option that the trainer's config takes under the same name.
trainer_option = partial(option, expert=True, passes_to="trainer")


def _read_type(annotation: object) -> dict[str, Any]:
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    words = tuple(word for member in members if get_origin(member) is Literal for word in get_args(member))
    others = [member for member in members if get_origin(member) is not Literal]
    if not others:
        return {"kind": str, "words": words, "closed": True}
    if get_origin(others[0]) is tuple:
        choices = get_args(get_args(others[0])[0])
        return {"kind": tuple, "words": words + choices, "closed": bool(choices)}
    return {"kind": others[0], "words": words}


class Section(BaseModel):
    """A group of options, such as `lora`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, protected_namespaces=()
    )
    group: ClassVar[str]
    # For the options that name none themselves.
    methods: ClassVar[tuple[str, ...]] = ()
    applies: ClassVar[Condition | None] = None

    @classmethod
    def options(cls) -> dict[str, Option]:
        return _options_of(cls)

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: object, info: ValidationInfo) -> object:
        declared = cls.options()[str(info.field_name)]
        if isinstance(value, bool) and declared.kind is not bool:
            raise ValueError(f"use {declared.accepts}")
        if declared.kind is dict:
            return read_mapping(value)
        if isinstance(value, str):
            value = str(value) if declared.multiline else _as_meant(value.strip(" "), declared)
        if value is None or (value == "" and declared.kind not in (str, tuple)):
            return declared.default
        if declared.kind is tuple and not declared.closed and value in [[word] for word in declared.words]:
            return value[0]
        if isinstance(value, str) and declared.kind is tuple:
            if value in declared.words and not declared.closed:
                return value
            return tuple(name.strip("'\"") for name in re.findall(r"[^\s,\[\]]+", value))
        return value

    @field_validator("*")
    @classmethod
    def _hold_bounds(cls, value: object, info: ValidationInfo) -> object:
        declared = cls.options()[str(info.field_name)]
        if declared.kind is dict:
            return read_mapping(value)
        if isinstance(value, int | float) and declared.low is not None and declared.high is not None:
            fine = math.isfinite(value) and declared.low <= value <= declared.high
        else:
            texts = value if isinstance(value, tuple) else [value] if isinstance(value, str) else []
            fine = all(_is_fine_text(text, declared) for text in texts)
        if not fine:
            raise ValueError(f"use {declared.accepts}")
        return tuple(dict.fromkeys(value)) if isinstance(value, tuple) else value


def _as_meant(text: str, declared: Option) -> str:
    text = as_word(text, ("auto", *declared.words) if declared.default == "auto" else declared.words)
    is_number = declared.kind in (int, float) and text not in declared.words
    return as_number(text, declared.units) if is_number else text


def _is_fine_text(text: str, declared: Option) -> bool:
    if re.search("[\ud800-\udfff]", text):  # Half a character cannot be saved as UTF-8.
        return False
    return text in declared.words or not declared.pattern or bool(re.fullmatch(declared.pattern[0], text))


@cache
def _options_of(section: type[Section]) -> dict[str, Option]:
    options = {}
    for name, declared in section.model_fields.items():
        given = next(item for item in declared.metadata if isinstance(item, Option))
        options[name] = replace(
            given,
            key=f"{section.group}.{name}".lstrip("."),
            default=declared.default,
            methods=given.methods or section.methods,
            applies=given.applies or section.applies,
            **_read_type(declared.annotation),
        )
    return options
