"""What can be said of a supervised run's labels and learning rate before it starts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..data.records import count_of
from ..helpers.reading.answer_kinds import last_answer
from ..helpers.training.schedule import TRIAL_FACTORS
from ..plan.plan import Plan
from ..recipe import OPTIONS, Fix, Problem
from ..recipe.problems import quote

RARE = 5
MOST_LABELS = 2000
RATE = "optimizer.learning_rate"


def _some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def check_labels(plan: Plan) -> Iterator[Problem]:
    answers, selection = plan.workload.answers, plan.data.selection
    if not answers or answers.kind != "labels":
        return
    labels = answers.labels
    if len(labels) > MOST_LABELS:
        message = f"The rows have {len(labels):,} different answers. As labels, {MOST_LABELS:,} is the limit."
        fix = Fix("Take them as short text", {"data.answer_kind": "short_text"})
        yield Problem("error", "data.answer_kind", message, (fix,))
        return
    spellings = defaultdict[str, list[str]](list)
    for label in labels:
        spellings[re.sub(r"[\s_]+", "", label).casefold()].append(quote(label))
    if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        message = (
            f"These labels differ only in case or spacing, and are learned as different ones: {_some(alike)}."
        )
        yield Problem("warning", "data.source", f"{message} If they mean the same, spell them alike.")
    if plan.recipe.output.merge or plan.recipe.output.ollama:
        key = "output.ollama" if plan.recipe.output.ollama else "output.merge"
        message = (
            "Only the notebook holds answers to the labels and gives a confidence. An exported model writes "
            "freely, and scores what the results call exact matches."
        )
        yield Problem("notice", key, message)
    if selection.train.kind != "file":  # Only its first rows are known.
        return
    if rare := [
        f"{quote(label)} ({count})" for label, count in reversed(list(labels.items())) if count < RARE
    ]:
        message = (
            f"{count_of(len(rare), 'label')} with under {RARE} rows will hardly be learned: {_some(rare)}."
        )
        yield Problem("warning", "data.source", f"{message} Add rows, or join them with other labels.")
    measured = dict.fromkeys(last_answer(row) for row in selection.evaluation_rows if "messages" in row)
    if unseen := [quote(label) for label in measured if label not in labels]:
        message = f"No training row has these labels, so they will always be missed: {_some(unseen)}."
        yield Problem("warning", "data.eval_source", message)


def check_rate(plan: Plan) -> Iterator[Problem]:
    """A recipe that leaves the rate out gets the one number that suits large models."""
    given, suited = plan.recipe.optimizer.learning_rate, plan.suited_rate
    if given == OPTIONS[RATE].default and suited.value >= 3 * OPTIONS[RATE].default:
        message = f"{given:g} is low for this model and these answers. auto would take {suited.value:g}."
        yield Problem("notice", RATE, message, (Fix("Set it to auto", {RATE: "auto"}),))


def check_rate_trials(plan: Plan) -> Iterator[Problem]:
    key = "optimizer.try_learning_rates"
    if not plan.recipe.get(key):
        return
    if plan.recipe.processes > 1:
        fix = Fix("Turn the trials off", {key: False})
        yield Problem("error", key, "Learning rates can be tried on one GPU only.", (fix,))
        return
    message = (
        f"Trying {len(TRIAL_FACTORS)} learning rates takes {plan.trial_steps:,} steps before the run's "
        f"{plan.steps:,}, so training takes about {plan.trial_steps / plan.steps:.0%} longer."
    )
    yield Problem("notice", key, message)
