"""What can be said of a supervised run's labels and learning rate before it starts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from lora_kit.io.answer_kinds import last_answer
from lora_kit.io.targets import MAX_LABELS
from lora_kit.train.schedule import TRIAL_FACTORS

from ..data.records import count_of
from ..plan.draft import Draft
from ..problems import error, notice, warning
from ..recipe import OPTIONS, Fix, Problem
from ..recipe.problems import quote

RARE = 5
RATE = "optimizer.learning_rate"


def _some(names: Sequence[str], limit: int = 5) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def check_labels(plan: Draft) -> Iterator[Problem]:
    answers, selection = plan.workload.answers, plan.data.selection
    if not answers or answers.kind != "labels":
        return
    labels = answers.labels
    if len(labels) > MAX_LABELS:
        message = f"The rows have {len(labels):,} different answers. As labels, {MAX_LABELS:,} is the limit."
        fix = Fix("Take them as short text", {"data.answer_kind": "short_text"})
        yield error("too_many_labels", "data.answer_kind", message, fix)
        return
    if plan.merging:
        key = "output.ollama" if plan.recipe.output.ollama else "output.merge"
        message = (
            "Only the notebook holds answers to the labels and gives a probability. An exported model writes "
            "freely, and scores what the results call exact matches."
        )
        yield notice("export_writes_freely", key, message)
    if selection.train.kind != "file":  # Only its first rows are known.
        return
    yield from check_rare_labels(labels)
    measured = [last_answer(row) for row in selection.evaluation_rows if "messages" in row]
    yield from check_unseen_labels(labels, measured)


def _offer_a_head(plan: Draft) -> Iterator[Problem]:
    if plan.workload.answer_kind != "labels" or len(plan.workload.labels) > MAX_LABELS:
        return
    recipe, rows = plan.recipe, plan.data.selection.rows
    if rows and "messages" not in rows[0]:  # The check of their shape refuses them.
        return
    chats = any("tools" in row or len(row["messages"]) > 3 for row in rows[:: len(rows) // 1000 + 1])
    if chats or recipe.output.ollama or recipe.model.adapter:
        need = "conversations" if chats else "Ollama" if recipe.output.ollama else "an earlier adapter"
        message = f"These answers are labels, which the method classify learns faster. For {need}, sft is the better."
        yield notice("labels_need_sft", "method", message)
        return
    message = (
        "These answers are labels. The method classify learns them faster, and mostly better, with a far smaller "
        "model. A chat model is still the better choice where a label takes reasoning or knowledge of the "
        "world, or where the model must also chat or run in Ollama."
    )
    defaults = {key: OPTIONS[key].default_for("classify") for key in ("model.id", "quantization.mode", RATE)}
    changes = {"method": "classify", **defaults, "model.revision": "main"}
    yield notice("labels_suit_classify", "method", message, Fix("Use classify", changes))


def check_rare_labels(labels: Mapping[str, int]) -> Iterator[Problem]:
    if rare := [
        f"{quote(label)} ({count})" for label, count in reversed(list(labels.items())) if count < RARE
    ]:
        message = (
            f"{count_of(len(rare), 'label')} with under {RARE} rows will hardly be learned: {_some(rare)}."
        )
        yield warning("rare_labels", "data.source", f"{message} Add rows, or join them with other labels.")


def check_unseen_labels(labels: Mapping[str, int], measured: Iterable[str]) -> Iterator[Problem]:
    if unseen := [quote(label) for label in dict.fromkeys(measured) if label not in labels]:
        message = f"No training row has these labels, so they will always be missed: {_some(unseen)}."
        yield warning("unseen_labels", "data.eval_source", message)


def _check_learning_rate(plan: Draft) -> Iterator[Problem]:
    """A recipe that leaves the learning rate out gets the one number that suits large models."""
    given, suited = plan.recipe.optimizer.learning_rate, plan.suited_rate
    if given == OPTIONS[RATE].default and suited.value >= 3 * OPTIONS[RATE].default:
        message = f"{given:g} is low for this model and these answers. auto would take {suited.value:g}."
        yield notice("learning_rate_low", RATE, message, Fix("Set it to auto", {RATE: "auto"}))


def _check_trials(plan: Draft) -> Iterator[Problem]:
    key = "optimizer.try_learning_rates"
    if not plan.recipe.get(key):
        return
    if plan.recipe.processes > 1:
        fix = Fix("Turn the trials off", {key: False})
        yield error("trials_need_one_gpu", key, "Learning rates can be tried on one GPU only.", fix)
        return
    message = (
        f"Trying {len(TRIAL_FACTORS)} learning rates takes {plan.trial_steps:,} steps before the run's "
        f"{plan.steps:,}, so training takes about {plan.trial_steps / plan.steps:.0%} longer."
    )
    yield notice("trials_take_time", key, message)


LEARNING_RATE_CHECKS = (_check_learning_rate, _check_trials)
ANSWER_CHECKS = (_offer_a_head, check_labels, *LEARNING_RATE_CHECKS)
