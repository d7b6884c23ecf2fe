"""From cells to the .ipynb file."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..plan.plan import Plan
from ..recipe.documents import METADATA_KEY
from .cells import Cell, render_cells


@dataclass(frozen=True)
class Notebook:
    """A built notebook. `files` holds, by name, a data file that was too large to travel inside it."""

    text: str
    files: dict[str, bytes]
    plan: Plan

    @property
    def node(self) -> Any:
        """The notebook as nbformat's object."""
        import nbformat

        return nbformat.reads(self.text, as_version=4)

    def save(self, path: str | Path) -> list[Path]:
        """Write the notebook, and any data file beside it. Neither is ever left half written."""
        contents = {Path(path).with_name(name): content for name, content in self.files.items()}
        contents[Path(path)] = self.text.encode()
        for target, content in contents.items():
            partial = target.with_name(f".{os.getpid()}.partial")
            try:
                partial.write_bytes(content)
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
        return list(contents)[::-1]


def render_notebook(plan: Plan) -> Notebook:
    import nbformat  # Slow to import, and `check` does not need it.

    cells = [_as_json(cell) for cell in render_cells(plan)]
    node = nbformat.from_dict(
        {"nbformat": 4, "nbformat_minor": 5, "metadata": _metadata(plan), "cells": cells}
    )
    selection = plan.data.selection
    files = {selection.second_file: selection.packed[0]} if selection.second_file and selection.packed else {}
    return Notebook(nbformat.v4.writes(node) + "\n", files, plan)


def _as_json(cell: Cell) -> dict[str, Any]:
    if cell.kind == "markdown":
        return {"cell_type": "markdown", "id": cell.id, "metadata": {}, "source": cell.source}
    hidden = cell.kind == "hidden"
    return {
        "cell_type": "code",
        "id": cell.id,
        "metadata": {"cellView": "form", "jupyter": {"source_hidden": True}} if hidden else {},
        "source": f"# @title {cell.title}\n{cell.source}" if hidden else cell.source,
        "execution_count": None,
        "outputs": [],
    }


def _metadata(plan: Plan) -> dict[str, Any]:
    metadata: dict[str, Any] = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
        METADATA_KEY: {"recipe": plan.recipe.to_dict()},
    }
    if not plan.gpu.is_cpu:
        metadata["accelerator"] = "GPU"
        metadata["colab"] = {"gpuType": plan.gpu.colab_type or "T4", "provenance": []}
        metadata["kaggle"] = {"accelerator": "nvidiaTeslaT4", "isGpuEnabled": True, "isInternetEnabled": True}
    return metadata
