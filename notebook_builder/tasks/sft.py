"""Supervised fine-tuning of a decoder, on chats or plain text."""

from collections.abc import Iterator

from lora_kit.tokens.batching import PACK_LENGTH
from lora_kit.tokens.encoders import RowEncoder

from ..catalog.model_facts import ModelFacts
from ..data.encoding import Encoding, TaskEncoder
from ..data.records import PASSAGE_TOKENS, DataNeeds, Shape
from ..data.template_checks import check_chat_template
from ..data.tokenizer import LightTokenizer
from ..plan.checks.outputs import MERGE_ONLY
from ..plan.draft import Draft
from ..plan.memory.decoder import DECODER_COST
from ..plan.task import Task
from ..problems import UNSUPPORTED, error
from ..recipe import Fix, Problem, Recipe
from ._answer_checks import ANSWER_CHECKS
from ._length_checks import check_cuts
from ._refusals import CAUSAL_ADAPTERS
from ._shape_checks import check_shape
from ._workloads import rows_with_answers

LAYER_SPEEDUPS = ("selective_recompute", "fused_norm", "lean_adapter", "float16_matmuls")


def _needs_answers(recipe: Recipe) -> bool:
    return recipe.data.needs_answers and recipe.data.format != "text"


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    """Documents are split into passages that fit the max length."""
    needs = DataNeeds(("messages", "text"), needs_answer=_needs_answers(recipe))
    length, limit = recipe.documents.passage_length, recipe.training.max_length
    if isinstance(length, int):
        return needs._replace(passage_tokens=length, wants_passages=True)
    if limit == "auto":
        limit = min(PACK_LENGTH, (model and model.max_position_embeddings) or PACK_LENGTH)
    tokens = limit * PASSAGE_TOKENS // PACK_LENGTH
    return needs._replace(passage_tokens=tokens, wants_passages=False if length == "paragraph" else None)


def _make_encoder(tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None) -> RowEncoder:
    if shape != "text":
        tokenizer = tokenizer.with_template(encoding.chat_template)
    return RowEncoder(tokenizer, encoding.train_on, enable_thinking=encoding.thinking)


def _check_plain_text(plan: Draft) -> Iterator[Problem]:
    if plan.data.is_text and _needs_answers(plan.recipe):
        message = (
            f"{plan.data.selection.train.name} holds plain text, and this goal needs prompts with their answers. "
            "Give such rows, have questions written about the text, or learn the text itself."
        )
        questions = Fix("Write questions about it", {"documents.learn": "questions"})
        itself = Fix("Train on the text itself", {"data.needs_answers": False})
        yield error("needs_answers", "data.source", message, questions, itself)
    if plan.data.is_text and plan.recipe.output.ollama:
        message = "Ollama runs chat models, and plain text trains no chat format."
        yield error(UNSUPPORTED, "output.ollama", message, MERGE_ONLY)


CHAT_ENCODER = TaskEncoder(_make_encoder, check_chat_template)
TASK = Task(
    name="sft",
    method="sft",
    config="SFTConfig",
    needs=_needs,
    encoder=CHAT_ENCODER,
    workload=rows_with_answers,
    cost=DECODER_COST,
    checks=(check_shape, _check_plain_text, check_cuts, *CAUSAL_ADAPTERS, *ANSWER_CHECKS),
    speedups=("shared_prefixes", "row_attention", *LAYER_SPEEDUPS),
)
