"""From cells to the .ipynb file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..plan.checks.scale import check_notebook
from ..plan.plan import Plan
from ..recipe import RecipeError
from ..recipe.documents import METADATA_KEY
from .cells import Cell, render_cells, second_files
from .saving import save_build


@dataclass(frozen=True)
class Notebook:
    """A built notebook."""

    text: str
    plan: Plan

    @property
    def node(self) -> Any:
        """The notebook as nbformat's object."""
        import nbformat

        return nbformat.reads(self.text, as_version=4)

    @property
    def files(self) -> dict[str, bytes]:
        """By name, a data file that was too large to travel inside."""
        return second_files(self.plan)

    @property
    def content(self) -> bytes:
        return self.text.encode()

    def save(self, path: str | Path) -> list[Path]:
        """Write the notebook, and any data file beside it."""
        return save_build(self.plan, path, self.content)


def render_notebook(plan: Plan) -> Notebook:
    """Raises RecipeError for a plan that only a script can run."""
    import nbformat  # Slow to import, and `check` does not need it.

    if refusals := list(check_notebook(plan)):
        raise RecipeError(refusals)
    cells = [_as_json(cell) for cell in render_cells(plan)]
    node = nbformat.from_dict(
        {"nbformat": 4, "nbformat_minor": 5, "metadata": _metadata(plan), "cells": cells}
    )
    return Notebook(nbformat.v4.writes(node) + "\n", plan)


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
    if plan.origin:
        metadata[METADATA_KEY]["origin"] = plan.origin
    if not plan.gpu.is_cpu:
        metadata["accelerator"] = "GPU"
        if plan.recipe.processes == 1:
            metadata["colab"] = {"gpuType": plan.gpu.colab_type or "T4", "provenance": []}
        metadata["kaggle"] = {"accelerator": "nvidiaTeslaT4", "isGpuEnabled": True, "isInternetEnabled": True}
    return metadata
