"""What a classifier's unlabelled rows add to its training, and the checks of the model that drafts their labels."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from lora_kit.documents.passages import estimate_tokens
from lora_kit.io.label_names import drafting_prompt
from lora_kit.review.amounts import MAX_CHECKED, MAX_DRAFTED, MAX_POOL, labels_wanted

from ..data.heads import HeadFacts
from ..data.records import count_of
from ..data.selection import Selection
from ..plan.draft import Draft
from ..plan.workload import Workload, Writing
from ..problems import error, notice, reset, warning
from ..recipe import Fix, Problem, Recipe
from ._refusals import use_one_gpu
from ._workloads import with_review

LABELS, DRAFTS, DRAFTER = "classify.labels", "classify.draft_labels", "classify.drafter"
SMALL_DRAFTER = 3_000_000_000  # Parameters.


def with_model_labels(workload: Workload, selection: Selection, head: HeadFacts, recipe: Recipe) -> Workload:
    workload = with_review(workload)
    if not head.names:
        return workload
    seen = selection.train.kind == "file"
    unlabelled = selection.unlabelled if seen else MAX_POOL
    drafts = recipe.applies(DRAFTER) and unlabelled > 0
    pool, given = min(unlabelled, MAX_DRAFTED if drafts else MAX_POOL), workload.count - selection.unlabelled
    if seen:
        wanted = labels_wanted(head.labels).values()
        added = pool if drafts else min(sum(wanted), pool)
        workload = replace(workload, count=given + added + sum(map(bool, wanted)))
    if not drafts:
        return workload
    prompt = estimate_tokens(drafting_prompt([], head.names)) + fmean(workload.lengths)
    answer = max(map(estimate_tokens, head.names)) + 2
    drafting = Writing(pool + min(given, MAX_CHECKED), round(prompt), round(answer))
    return replace(workload, drafting=drafting)


def check_model_labels(plan: Draft) -> Iterator[Problem]:
    head, selection = plan.workload.head, plan.data.selection
    if not head:
        return
    if head.names and selection.unlabelled:
        uses = (
            "A model labels them for training, and review.csv will list those to label yourself."
            if plan.writing or any(labels_wanted(head.labels).values())
            else "Each label has rows enough, so they are not trained on. review.csv will list those to label."
        )
        message = (
            f"{selection.train.name} has {count_of(selection.unlabelled, 'row')} without a label. {uses}"
        )
        message += " Until then, nothing is measured." * (selection.held_out == 0)
        yield notice("model_labelled_rows", LABELS, message)
    elif selection.train.options.labels and selection.unlabelled:
        message = (
            "Names can give a row one label, and these rows have several. Label every row, or clear this."
        )
        yield error(
            "names_need_one_label", LABELS, message, Fix("Leave the unlabelled rows out", {LABELS: ""})
        )
    elif plan.uses(LABELS) and plan.recipe.classify.labels.strip() and selection.train.shape == "image":
        yield notice("no_effect", LABELS, "Images are not labelled by the names of their labels.")
    if plan.writing:
        yield from _check_drafter(plan)
    elif plan.uses(DRAFTER):
        yield notice(
            "no_effect", DRAFTS, f"Nothing is drafted without {LABELS}, and rows that have no label."
        )


def _check_drafter(plan: Draft) -> Iterator[Problem]:
    assert plan.writing
    drafter, memory, default = plan.writing.model, plan.writing.memory, reset(DRAFTER)
    yield from (replace(problem, key=DRAFTER, fixes=(default,)) for problem in drafter.problems)
    if drafter.encoder or drafter.architecture.encoder_depth or not drafter.text_alone:
        yield error(
            "drafter_not_a_chat_model", DRAFTER, f"{drafter.id} is not a chat model for text.", default
        )
    elif not memory.fits:
        message = f"{drafter.id} needs about {memory.peak_gib:.1f} GiB, too much for the {plan.gpu.name}."
        yield warning("drafter_too_large", DRAFTER, message, default)
    elif drafter.known and drafter.total_parameters < SMALL_DRAFTER:
        message = f"{drafter.id} is small for this, and will likely draft worse than the names do alone."
        yield warning("drafter_small", DRAFTER, message, default)
    if drafter.gated:
        yield notice(
            "gated", DRAFTER, f"{drafter.id} is gated: accept its terms, and add HF_TOKEN to the secrets."
        )
    if plan.recipe.processes > 1:
        fix = use_one_gpu(plan.recipe)
        yield error("drafter_needs_one_gpu", "hardware.num_gpus", "Labels are drafted on one GPU.", fix)
