"""Writes docs/options.md from the options' declarations: python -m scripts.options_page"""

import json
from pathlib import Path

from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.option import Option

PAGE = Path(__file__).parents[1] / "docs/options.md"
INTRODUCTION = """# Options

Generated from the declarations by `python -m scripts.options_page`. A key under a group's heading is written
`lora.r=8` on the command line. A mapping is written `{name: 1}`, or an entry at a time, as in `extra.data_seed=7`.
For other tools' names, see [Other names](recipes.md#other-names)."""


def options_page() -> str:
    groups: dict[str, list[Option]] = {}
    for key, option in OPTIONS.items():
        groups.setdefault(key.rpartition(".")[0] or "In no group", []).append(option)
    lines = [INTRODUCTION]
    for group, options in groups.items():
        shared = [
            condition
            for condition in options[0].conditions
            if all(condition in o.conditions for o in options)
        ]
        lines += ["", f"## {group}", "", *[_only(shared).strip(), ""] * bool(shared)]
        lines += ["| Key | Default | Takes | When to change it |", "|---|---|---|---|"]
        for option in options:
            own = [condition for condition in option.conditions if condition not in shared]
            if option.applies and OPTIONS[option.applies[0]].methods:  # The option that it names says which.
                own = [option.applies]
            lines.append(
                f"| `{option.name}` | {_defaults(option)} | {option.accepts} | {option.help}{_only(own)} |"
            )
    return "\n".join(lines) + "\n"


def _shown(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return "an example" if "\n" in text else f"`{text}`" if text else "empty"


def _defaults(option: Option) -> str:
    methods: dict[str, list[str]] = {}
    for method, value in option.by_method.items():
        methods.setdefault(_shown(value), []).append(method)
    return "; ".join(
        [_shown(option.default), *(f"{', '.join(names)}: {value}" for value, names in methods.items())]
    )


def _only(conditions: list[tuple[str, tuple[object, ...]]]) -> str:
    parts = [
        f"`{key}` {'has' if OPTIONS[key].kind is tuple else 'is'} {' or '.join(map(_shown, values))}"
        for key, values in conditions
    ]
    return f" Only while {', and '.join(parts)}." if parts else ""


if __name__ == "__main__":
    PAGE.write_text(options_page(), encoding="utf-8")
