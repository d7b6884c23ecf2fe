"""The evaluation data's own options, which stand in for the training data's where they are set."""

import re
from dataclasses import replace

from ..recipe import DataOptions, Fix, Problem

OWN_OPTIONS = (
    "sheet",
    "encoding",
    "delimiter",
    "header_row",
    "prompt_column",
    "response_column",
    "prompt_template",
)


def evaluation_options(options: DataOptions) -> DataOptions:
    """The options as the evaluation data is read with them."""
    own = {name: getattr(options, f"eval_{name}") for name in OWN_OPTIONS}
    return options.model_copy(
        update={name: value for name, value in own.items() if value not in ("", "same")}
    )


def as_evaluation_problem(problem: Problem) -> Problem:
    """Its advice and its fixes then change the evaluation data's options, and not the training data's."""

    def own(text: str) -> str:
        return re.sub(rf"\bdata\.({'|'.join(OWN_OPTIONS)})\b", r"data.eval_\1", text)

    fixes = [Fix(fix.label, {own(key): value for key, value in fix.changes.items()}) for fix in problem.fixes]
    return replace(problem, key=own(problem.key), message=own(problem.message), fixes=tuple(fixes))
