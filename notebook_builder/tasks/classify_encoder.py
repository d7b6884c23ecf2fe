"""Classifying with a head on an encoder, such as BERT or a sentence-embedding model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ..catalog.model_facts import ModelFacts
from ..catalog.model_problems import use_model
from ..data.languages import has_foreign_letters, sample_texts
from ..plan.checks.fixes import set_to_default
from ..plan.checks.options import NO_RNG_STATE
from ..plan.memory.encoder import encoder_peaks
from ..plan.plan import Plan
from ..recipe import Fix, Problem
from ..recipe.inputs import MULTILINGUAL_ENCODER
from . import classify

ENGLISH_VOCABULARY = 51_000  # Tokens, at most. Multilingual models have over 100,000.


def _claims(model: ModelFacts) -> bool:
    return model.encoder


def _check_options(plan: Plan) -> Iterator[Problem]:
    model, key = plan.model, "training.activation_checkpointing"
    if plan.recipe.model.pad_token == "eos":
        message = f"{model.id} is an encoder, and needs its own pad token."
        yield Problem("error", "model.pad_token", message, (set_to_default("model.pad_token"),))
    if model.model_type == "mpnet" and plan.value(key):
        message = "transformers has no activation checkpointing for MPNet. Lower the batch instead."
        yield Problem("error", key, message, (Fix("Turn it off", {key: False}),))


def _check_language(plan: Plan) -> Iterator[Problem]:
    model, rows = plan.model, plan.data.selection.rows
    if (
        not model.known
        or model.architecture.vocab_size > ENGLISH_VOCABULARY
        or model.model_type == "camembert"
    ):
        return
    if has_foreign_letters(sample_texts(rows)):
        message = (
            f"Many rows have letters that English lacks, and {model.id} has the vocabulary of one language. "
            "Unless it is theirs, a multilingual model will do far better."
        )
        yield Problem("warning", "model.id", message, use_model(MULTILINGUAL_ENCODER))


TASK = replace(
    classify.TASK,
    name="classify_encoder",
    claims=_claims,
    model_kind="an encoder",
    cost=replace(classify.TASK.cost, peaks=encoder_peaks, loads_towers=False),
    workload=partial(classify.rows_with_targets, encoder=True),
    rate_scale=1,
    checks=(*classify.TASK.checks, _check_options, _check_language),
    model_checks=(),
    # An encoder has dropout of its own.
    unsupported={**classify.TASK.unsupported, "checkpointing_without_rng_state": NO_RNG_STATE},
)
