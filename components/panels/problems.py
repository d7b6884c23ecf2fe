"""Problems by field name, each with its one-click fixes."""

import json
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from notebook_builder.data.left_out import as_ranges
from notebook_builder.data.records import count_of
from notebook_builder.recipe import OPTIONS, Fix, Problem

from ..values import FormValue, form_value
from ..wording import with_labels

ROWS_IN_A_MESSAGE = 8
NEVER_FOLDED = "rows_changed"  # Whoever brings corrections wants to see that they were taken.
MAX_RANGES = 20_000
FIX = Markup('<button class="fix" data-action="fix" data-changes="{}">{}</button>')
FIELD = Markup('<button class="field" data-action="reveal" data-key="{0}" title="{0}">{1}</button> ')


def problems_panel(problems: Sequence[Problem]) -> Markup:
    notices = [each for each in problems if each.level == "notice" and each.code != NEVER_FOLDED]
    shown = _list(problem for problem in problems if problem not in notices)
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
    return Markup('<li class="{0}"><span class="unseen">{0}: </span>{1}{2}{3}<div>{4}</div></li>').format(
        problem.level, field, with_labels(problem.message), _all_rows(problem), fix_buttons(problem.fixes)
    )


def _all_rows(problem: Problem) -> Markup:
    if len(problem.rows) <= ROWS_IN_A_MESSAGE:
        return Markup()
    ranges = as_ranges(problem.rows)
    listed = ", ".join(ranges[:MAX_RANGES]) + " and more" * (len(ranges) > MAX_RANGES)
    return Markup('<details class="rows"><summary>List them all</summary>{}</details>').format(listed)


def fix_buttons(fixes: Iterable[Fix]) -> Markup:
    return Markup().join(FIX.format(json.dumps(_as_typed(fix)), with_labels(fix.label)) for fix in fixes)


def _as_typed(fix: Fix) -> dict[str, FormValue]:
    return {
        key: form_value(OPTIONS[key], value) if key in OPTIONS else value
        for key, value in fix.changes.items()
    }


def field_errors(problems: Iterable[Problem]) -> dict[str, str]:
    """By option, its first error, to stand under its field."""
    found: dict[str, str] = {}
    for problem in problems:
        if problem.level == "error" and problem.key in OPTIONS:
            shown = Markup("<p>{}</p>{}").format(with_labels(problem.message), fix_buttons(problem.fixes))
            found.setdefault(problem.key, str(shown))
    return found


def in_plain_text(problems: Iterable[Problem]) -> str:
    """Each after the label of its field."""
    lines = (
        (OPTIONS[each.key].label if each.key in OPTIONS else each.key, each.message) for each in problems
    )
    return "\n".join(f"{label}: " * bool(label) + with_labels(message) for label, message in lines)
