"""Problems by field name, each with its one-click fixes."""

import json
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.recipe import OPTIONS, Problem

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
    fixes = Markup().join(
        FIX.format(json.dumps(form_values(fix.changes)), fix.label) for fix in problem.fixes
    )
    return Markup('<li class="{0}"><span class="unseen">{0}: </span>{1}{2}<div>{3}</div></li>').format(
        problem.level, field, problem.message, fixes
    )
