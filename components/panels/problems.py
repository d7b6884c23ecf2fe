"""Problems by field name, each with its one-click fixes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.recipe import OPTIONS, Fix, Problem, Recipe
from notebook_builder.recipe.file_options import READING_KEYS

from ..values import form_values

FIX = Markup('<button class="fix" data-action="fix" data-changes="{}">{}</button>')
FIELD = Markup('<button class="field" data-action="reveal" data-key="{0}" title="{0}">{1}</button> ')


def problems_panel(problems: Sequence[Problem]) -> Markup:
    notices = [problem for problem in problems if problem.level == "notice"]
    shown = _list(problem for problem in problems if problem.level != "notice")
    if notices:
        title = count_of(len(notices), "note")
        shown += Markup("<details><summary>{}</summary>{}</details>").format(title, _list(notices))
    return shown


def _list(problems: Iterable[Problem]) -> Markup:
    items = Markup().join(map(_item, problems))
    return items and Markup("<ul>{}</ul>").format(items)


def _item(problem: Problem) -> Markup:
    if problem.key in OPTIONS:
        field = FIELD.format(problem.key, OPTIONS[problem.key].label)
    else:
        field = Markup("<b>{}</b> ").format(problem.key)
    return Markup('<li class="{0}"><span class="unseen">{0}: </span>{1}{2}<div>{3}</div></li>').format(
        problem.level, field, problem.message, _fixes(problem)
    )


def _fixes(problem: Problem) -> Markup:
    return Markup().join(FIX.format(json.dumps(form_values(fix.changes)), fix.label) for fix in problem.fixes)


def field_errors(problems: Iterable[Problem]) -> dict[str, str]:
    """By option, its first error, to stand under its field."""
    found: dict[str, str] = {}
    for problem in problems:
        if problem.level == "error" and problem.key in OPTIONS:
            found.setdefault(problem.key, str(Markup("<p>{}</p>{}").format(problem.message, _fixes(problem))))
    return found


def with_reset_fix(problem: Problem, recipe: Recipe) -> Problem:
    """Columns that were set for earlier data stay the user's, so a misfit offers to clear them."""
    changed = [key for key in READING_KEYS if recipe.get(key) != OPTIONS[key].default]
    if problem.level != "error" or problem.key not in changed or problem.fixes:
        return problem
    fix = Fix("Detect the columns", {key: OPTIONS[key].default for key in changed})
    return replace(problem, fixes=(fix,))
