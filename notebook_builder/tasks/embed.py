"""Training an embedding model to search: on queries with their passages, or on queries written about documents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from lora_kit.io.types import Row
from lora_kit.search.passages import FEW_PASSAGES, MIN_PASSAGES, collect_passages, describe_few_passages
from lora_kit.search.settings import (
    PASSAGE_TOKENS,
    PIECE_TOKENS,
    USUAL_RATE,
    WRITTEN_SENTENCES,
    steps_for_search,
)

from ..catalog.model_facts import ModelFacts
from ..data.encoding import TaskEncoder
from ..data.queries import QueryEncoder
from ..data.records import DataNeeds
from ..data.report import DataFacts, Selection
from ..plan.checks.lora import HEADS
from ..plan.decision import Choice
from ..plan.draft import Draft
from ..plan.memory.embedder import EMBEDDER_COST
from ..plan.task import Task
from ..plan.workload import Step, Workload
from ..problems import UNSUPPORTED, error, notice, reset, use_model, warning
from ..recipe import OPTIONS, Fix, Problem, Recipe
from ..recipe.inputs import MULTILINGUAL_EMBEDDER
from . import classify_encoder, questions
from ._refusals import continues_adapters, lacks_modules, no_flash_attention, refuse, use_one_gpu
from ._shape_checks import check_shape
from ._workloads import workload_of_rows

LENGTH = "training.max_length"
MAX_MERGED_PARAMETERS = 1_000_000_000  # It is merged in memory, in float32.


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    return questions.needs_passages(recipe, ("queries", "passages"), PASSAGE_TOKENS)._replace(
        evaluation_rows=5000
    )


def _learning_rate(steps: int, scale: float) -> Choice:
    return Choice(float(f"{USUAL_RATE * scale:.1e}"), "for search, at this model's width and this alpha")


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    workload = workload_of_rows(data)
    if data.selection.train.shape == "passages":
        writing, count = questions.plan_writing(data.selection, recipe.documents.questions, WRITTEN_SENTENCES)
        workload = replace(workload, count=count, final=False, writing=writing)
    limit = recipe.training.max_length if isinstance(recipe.training.max_length, int) else PIECE_TOKENS
    return replace(
        workload,
        lengths=[min(length, limit) for length in workload.lengths],
        step=Step(shuffled=True, sample_batch=0),
        needs=steps_for_search(workload.count),
        learning_rate=_learning_rate,
        last_pass=True,
        extras=questions.INDEX_EXTRAS,
        chats=False,
    )


@lru_cache(maxsize=8)
def _count_passages(selection: Selection) -> int:
    rows: Sequence[Row] = [*selection.rows, *selection.evaluation_rows]
    return len(collect_passages(selection.passages, rows))


def _check_passages(plan: Draft) -> Iterator[Problem]:
    selection = plan.data.selection
    if selection.rows and selection.train.kind == "file":
        count = _count_passages(selection)
        if count < MIN_PASSAGES:
            yield error("too_few_passages", "data.source", describe_few_passages(count))
        elif count <= FEW_PASSAGES:
            yield warning("few_passages", "data.source", describe_few_passages(count))


def _check_lengths(plan: Draft) -> Iterator[Problem]:
    lengths, limit, train = plan.data.lengths, plan.value(LENGTH), plan.data.selection.train
    if lengths and train.shape == "queries" and (long := lengths.cuts(limit).cut):
        message = (
            f"Longer than the {limit:,} tokens that are read at once: {lengths.name_rows(long, train.unit)}. "
            "A long passage is split, and all its pieces are searched. A long query is cut."
        )
        yield notice("passages_split", LENGTH, message, rows=long)


def _check_model(plan: Draft) -> Iterator[Problem]:
    if plan.model.multimodal:
        message = f"{plan.model.id} also reads images or audio. Search needs a model for text alone."
        yield error("embedder_is_multimodal", "model.id", message, *use_model(MULTILINGUAL_EMBEDDER))


def _check_options(plan: Draft) -> Iterator[Problem]:
    recipe = plan.recipe
    if plan.writing and recipe.documents.learn != "questions":
        message = "An embedding model learns documents from the questions that are written about them."
        yield error(
            UNSUPPORTED, "documents.learn", message, Fix("Write questions", {"documents.learn": "questions"})
        )
    elif plan.writing and not recipe.documents.writer:
        message = "An embedding model cannot write queries about documents. Name a chat model."
        usual = Fix(
            "Use the usual writer", {questions.WRITER: OPTIONS[questions.WRITER].default_for("embed")}
        )
        yield error("writer_not_a_chat_model", questions.WRITER, message, usual)
    if recipe.processes > 1:
        fix = use_one_gpu(recipe)
        yield error("needs_one_gpu", "hardware.num_gpus", "An embedding model is trained on one GPU.", fix)
    if plan.keeps_merged and plan.model.total_parameters > MAX_MERGED_PARAMETERS:
        message = "This model is too large to merge. SentenceTransformer opens the adapter as it is."
        yield error(UNSUPPORTED, "output.merge", message, reset("output.merge"))


TASK = Task(
    name="embed",
    method="embed",
    config="SentenceTransformerTrainingArguments",
    needs=_needs,
    encoder=TaskEncoder(lambda tokenizer, encoding, shape: QueryEncoder(tokenizer), lambda encoded: ()),
    fixed={"model.enable_thinking": False},
    workload=_workload,
    cost=EMBEDDER_COST,
    checks=(
        check_shape,
        questions.check_documents,
        questions.check_writer,
        _check_model,
        _check_passages,
        _check_lengths,
        _check_options,
        classify_encoder.check_checkpointing,
        partial(classify_encoder.check_language, multilingual=MULTILINGUAL_EMBEDDER),
        continues_adapters("FEATURE_EXTRACTION"),
        *(
            refuse(f"model.{name}", "An embedding model needs its own tokenizer, as it comes.")
            for name in ("tokenizer", "tokenizer_kwargs", "pad_token", "padding_side")
        ),
        refuse("output.ollama", "The export for Ollama holds chat models only. Take the merged model."),
        no_flash_attention("Short passages gain little from FlashAttention"),
        lacks_modules("An embedding model has no {}.", *HEADS),
    ),
    preview_note="The model learns to place the grey query close to the green passage.",
)
