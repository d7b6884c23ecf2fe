"""Writes the list of public names at the end of docs/lora-kit.md: python -m scripts.kit_page"""

import ast
from pathlib import Path

from .environments import ROOT

PAGE = ROOT / "docs/lora-kit.md"
HEADING = "## Public names"
INTRODUCTION = "Generated from `lora_kit/__init__.pyi` and the docstrings by `python -m scripts.kit_page`."


def kit_page(page: str, package: Path = ROOT / "lora_kit") -> str:
    """`page` with its list written afresh. The source is only parsed, so this needs no torch."""
    groups: dict[str, dict[str, str]] = {}
    for node in _statements(package / "__init__.pyi"):
        if isinstance(node, ast.ImportFrom) and node.module:
            group = groups.setdefault(node.module.partition(".")[0], {})
            for alias in node.names:
                group[alias.asname or alias.name] = _summary(_file_of(node, package), alias.name)
    lines = [page.partition(HEADING)[0].rstrip(), "", HEADING, "", INTRODUCTION]
    for title, names in sorted(groups.items()):
        described = sorted((name for name in names if names[name]), key=str.lower)
        lines += ["", f"### {title}"]
        if described:
            lines += ["", *(f"- `{name}`: {_escaped(names[name])}" for name in described)]
        if constants := sorted(names.keys() - set(described)):
            lines += ["", f"Constants: {', '.join(f'`{name}`' for name in constants)}."]
    return "\n".join(lines) + "\n"


def _statements(file: Path) -> list[ast.stmt]:
    return ast.parse(file.read_bytes()).body


def _file_of(node: ast.ImportFrom, folder: Path) -> Path:
    """The file that a relative import in `folder` reads."""
    path = [folder, *folder.parents][node.level - 1].joinpath(*(node.module or "").split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _summary(file: Path, name: str) -> str:
    """The first line of the docstring of `name`. A constant has none."""
    for node in _statements(file):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
            if docstring := ast.get_docstring(node):
                return docstring.splitlines()[0]
        elif isinstance(node, ast.ImportFrom) and node.level:
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return _summary(_file_of(node, file.parent), alias.name)
    return ""


def _escaped(text: str) -> str:
    """Outside code, Markdown would take <think> for a tag and hide it."""
    parts = text.split("`")
    return "`".join(part if index % 2 else part.replace("<", "&lt;") for index, part in enumerate(parts))


if __name__ == "__main__":
    PAGE.write_text(kit_page(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
