"""What the tasks that train on text share."""

from dataclasses import replace

from lora_kit.tokens.encoders import RowEncoder

from ..data.answers import inspect_answers
from ..data.encoding import Encoding, TaskEncoder
from ..data.records import Shape
from ..data.report import DataFacts
from ..data.template_checks import check_chat_template
from ..data.tokenizer import LightTokenizer
from ..plan.workload import Step, Workload, workload_of_rows
from ..recipe import Recipe
from ._answer_checks import check_labels, check_rate, check_rate_trials

NO_ADAPTER_ON_HEAD = (
    "TRL cannot train an adapter on lm_head. Merge this adapter, and train the merged model instead."
)
ANSWER_CHECKS = (check_labels, check_rate, check_rate_trials)
LAYER_SPEEDUPS = ("selective_recompute", "fused_norm", "lean_adapter", "float16_matmuls")
NO_DISPATCH = "Handing out slices of a batch would part answers that this method compares."


def no_split(trainer: str) -> str:
    return f"TRL lays out the batches of {trainer} for each GPU, so they cannot be split."


def _make_encoder(tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None) -> RowEncoder:
    if shape != "text":
        tokenizer = tokenizer.with_template(encoding.chat_template)
    return RowEncoder(tokenizer, encoding.train_on, enable_thinking=encoding.thinking)


CHAT_ENCODER = TaskEncoder(_make_encoder, check_chat_template)


def rows_as_they_are(data: DataFacts, recipe: Recipe) -> Workload:
    return workload_of_rows(data)


def rows_with_answers(data: DataFacts, recipe: Recipe) -> Workload:
    chosen = None if recipe.data.answer_kind == "auto" else recipe.data.answer_kind
    return replace(workload_of_rows(data), answers=inspect_answers(data.selection, chosen))


def supervised_step(recipe: Recipe) -> Step:
    return Step()
