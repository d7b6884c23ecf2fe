"""How a value gets into a notebook: as a Python literal, as escaped prose, or as the code that it is."""

import base64
import re
import textwrap
from collections.abc import Mapping

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "$": "&#36;"}


class Written(str):
    """Text that is ready for a cell. Templates can print nothing else."""


def python_literal(value: object) -> Written:
    """Always on one line: repr escapes every kind of line break."""
    if isinstance(value, str):
        text = repr(str(value))
        return Written(text if {'"', "'"} & set(value) else f'"{text[1:-1]}"')
    if isinstance(value, list | tuple):
        return Written(f"[{', '.join(map(python_literal, value))}]")
    if isinstance(value, Mapping):
        items = (f"{python_literal(key)}: {python_literal(item)}" for key, item in value.items())
        return Written("{" + ", ".join(items) + "}")
    if value is None or isinstance(value, int | float):
        return Written(repr(value))
    raise TypeError(f"A {type(value).__name__} has no literal.")


def python_name(name: str) -> Written:
    if not name.isidentifier():
        raise ValueError(f"{name!r} is not a Python name.")
    return Written(name)


def keyword_arguments(values: Mapping[str, object]) -> Written:
    return Written(
        ", ".join(f"{python_name(name)}={python_literal(value)}" for name, value in values.items())
    )


def base64_lines(content: bytes) -> list[str]:
    text = base64.b64encode(content).decode()
    return [text[start : start + 4000] for start in range(0, len(text), 4000)]


def own_code(source: str) -> Written:
    """The user's reward function, which the plan has parsed and found free of cell markers."""
    return Written(re.sub(r"\r\n?", "\n", source).strip("\n"))


def one_line(value: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(value))


def comment(text: str) -> Written:
    return Written(f"  # {one_line(text)}" if text else "")


def markdown_text(value: object) -> Written:
    escaped = re.sub(r"[\\`*_\[\]#|~{}]", r"\\\g<0>", one_line(value))
    return Written(re.sub("[<>&$]", lambda match: _ENTITIES[match[0]], escaped))


def block_lines(block: str, indent: int = 0) -> Written:
    """A task's block, whose values have passed their filters, as whole lines."""
    return Written(textwrap.indent(block, " " * indent))


def block_inline(block: str) -> Written:
    return Written(block.strip("\n"))


def refuse_unwritten(value: object) -> Written:
    if not isinstance(value, Written):
        raise TypeError(f"A template printed {value!r} without the py or md filter.")
    return value
