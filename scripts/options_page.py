"""Writes docs/options.md from the options' declarations: python -m scripts.options_page"""

import json
from pathlib import Path

from notebook_builder.recipe import SECTIONS

PAGE = Path(__file__).parents[1] / "docs/options.md"


def options_page() -> str:
    lines = ["# Options", "", "Generated from the declarations by `python -m scripts.options_page`."]
    for group, section in SECTIONS.items():
        lines += ["", f"## {group}", "", "| Key | Default | Takes | When to change it |", "|---|---|---|---|"]
        for option in section.options().values():
            default = option.default if isinstance(option.default, str) else json.dumps(option.default)
            default = f"`{default}`" if default else "empty"
            only = (
                f" Only while `{option.applies[0]}` is {_either(option.applies[1])}."
                if option.applies
                else ""
            )
            lines.append(f"| `{option.name}` | {default} | {option.accepts} | {option.help}{only} |")
    return "\n".join(lines) + "\n"


def _either(values: tuple[object, ...]) -> str:
    return " or ".join(f"`{str(value).lower()}`" for value in values)


if __name__ == "__main__":
    PAGE.write_text(options_page(), encoding="utf-8")
