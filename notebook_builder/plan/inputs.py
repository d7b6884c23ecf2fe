"""The files of this machine that a plan is made from, which nothing that it builds may replace."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..recipe import RecipeError
from ..recipe.problems import quote
from .plan import Plan

BUILT_ENDINGS = (".ipynb", ".py", ".zip")  # Nothing reads these from a model's folder.


def refuse_overwriting(plan: Plan, targets: Iterable[Path]) -> None:
    """Raises RecipeError if a target is an input, by whatever link or spelling, or is part of one."""
    for target in targets:
        places = [target]
        if target.suffix.lower() not in BUILT_ENDINGS and os.path.lexists(target):
            places += Path(os.path.realpath(target.parent), target.name).parents
        for key, path in _inputs(plan):
            if any(_is_same(place, path) for place in places):
                message = f"Writing {quote(str(target))} would overwrite this. Save under another path."
                raise RecipeError.about(key, message, code="would_overwrite")


def _inputs(plan: Plan) -> Iterator[tuple[str, Path]]:
    yield from plan.data.paths
    for key, facts in (
        ("model.id", plan.model),
        ("model.adapter", plan.adapter),
        ("documents.writer", plan.writer),
        ("rewards.model_id", plan.reward_model),
    ):
        if facts and facts.is_folder:
            yield key, Path(facts.id)


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False
