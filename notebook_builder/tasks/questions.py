"""Answering questions about documents: a model writes pairs from their passages, and is then trained on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from lora_kit.documents.pairs import split_statements
from lora_kit.documents.passages import estimate_tokens
from lora_kit.documents.prompts import PAIR_TOKENS, writing_prompt
from lora_kit.io.types import Row
from lora_kit.tokens.encoders import IGNORED, Encoder, TextEncoder, Tokens
from lora_kit.train.schedule import steps_for_facts

from ..catalog.model_facts import ModelFacts
from ..data.answers import AnswerFacts
from ..data.encoding import Encoded, Encoding, TaskEncoder
from ..data.records import DataNeeds, Shape
from ..data.report import DataFacts, Selection
from ..data.tokenizer import LightTokenizer
from ..plan.draft import Draft
from ..plan.workload import Workload, Writing
from ..problems import error, notice, reset, warning
from ..recipe import Fix, Problem, Recipe
from . import sft
from ._answer_checks import LEARNING_RATE_CHECKS
from ._length_checks import check_cuts
from ._refusals import CAUSAL_ADAPTERS, refuse, use_one_gpu
from ._shape_checks import check_shape
from ._workloads import with_answers, workload_of_rows
from .sft import CHAT_ENCODER

WRITER = "documents.writer"
INDEX_EXTRAS = ("search", "documents", "private_file")  # An index can be given more files.
KEPT_SHARE = 0.75  # Of the pairs that are asked for.
PAIR_LENGTHS = (40, 48, 56, 64, 96)  # With the chat template.
UNSEEN_SENTENCES, UNSEEN_PROMPT = 300, 450
SMALL_WRITER = 1_000_000_000
PASSAGE_TOKENS = 256  # Short, since the writer reads the passage again for each of its sentences.


def needs_passages(recipe: Recipe, shapes: tuple[Shape, ...], usual_tokens: int) -> DataNeeds:
    length = recipe.documents.passage_length
    tokens = length if isinstance(length, int) else usual_tokens
    return DataNeeds(shapes, passage_tokens=tokens, wants_passages=True)


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    return needs_passages(recipe, ("passages", "messages"), PASSAGE_TOKENS)


class _PassageEncoder(TextEncoder):
    """A passage is read by the writer, and is not itself trained."""

    def __call__(self, row: Row, train_on: str = "") -> list[Tokens]:
        ids = self.tokenizer(row["text"], add_special_tokens=False)["input_ids"]
        return [{"input_ids": ids, "labels": [IGNORED] * len(ids)}]


def _make_encoder(tokenizer: LightTokenizer, encoding: Encoding, shape: Shape | None) -> Encoder | None:
    return (
        _PassageEncoder(tokenizer) if shape == "passages" else CHAT_ENCODER.make(tokenizer, encoding, shape)
    )


def _check_rows(encoded: Encoded) -> Sequence[Problem]:
    return () if encoded.source.shape == "passages" else list(CHAT_ENCODER.check(encoded))


@lru_cache(maxsize=8)
def _writing(selection: Selection, count: int) -> Writing:
    sample = selection.rows[:: len(selection.rows) // 300 + 1]
    prompts = [writing_prompt(row, each, count) for row in sample for each in split_statements(row["text"])]
    if not prompts:
        return Writing(0 if sample else UNSEEN_SENTENCES, UNSEEN_PROMPT, count * PAIR_TOKENS)
    length = fmean(estimate_tokens("".join(turn["content"] for turn in prompt)) for prompt in prompts)
    return Writing(
        round(len(prompts) * len(selection.rows) / len(sample)), round(length), count * PAIR_TOKENS
    )


def plan_writing(selection: Selection, count: int, max_sentences: int | None = None) -> tuple[Writing, int]:
    """For `count` questions a sentence. With the pairs that are likely to be kept."""
    writing = _writing(selection, count)
    sentences = min(writing.sentences, max_sentences or writing.sentences)
    writing = writing._replace(sentences=sentences, questions=count, limit=max_sentences)
    return writing, max(1, round(writing.sentences * count * KEPT_SHARE))


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    if data.selection.train.shape != "passages":
        workload = workload_of_rows(data)
    else:
        writing, count = plan_writing(data.selection, recipe.documents.questions)
        workload = Workload(list(PAIR_LENGTHS), count, split=False, final=False, may_share=True)
        workload = replace(workload, writing=writing, extras=("private_file",))  # To read questions.csv.
    workload = with_answers(workload, AnswerFacts("facts", steps_for_facts(workload.count)))
    return replace(workload, validates=False)  # The loss goes by an answer's wording, and not by its facts.


def check_documents(plan: Draft) -> Iterator[Problem]:
    selection, writing = plan.data.selection, plan.workload.writing
    if selection.evaluation and selection.evaluation.shape == "passages":
        message = "Measuring needs questions with their answers, such as a CSV file, and these are documents."
        yield error("evaluation_needs_questions", "data.eval_source", message, reset("data.eval_source"))
    if plan.recipe.documents.learn == "lookup" and plan.workload.answers and not writing:
        message = (
            "These are questions with their answers, so they are learned. Only documents can be looked up."
        )
        yield notice("nothing_to_look_up", "documents.learn", message)
    if writing and not writing.sentences:
        yield error("no_sentences", "data.source", "The documents hold no sentence to ask about.")


def check_writer(plan: Draft) -> Iterator[Problem]:
    if not plan.writing:
        return
    writer, memory, default = plan.writing.model, plan.writing.memory, reset(WRITER)
    if plan.recipe.documents.writer:
        yield from (replace(problem, key=WRITER, fixes=(default,)) for problem in writer.problems)
        if writer.encoder or writer.architecture.encoder_depth or not writer.text_alone:
            message = f"{writer.id} is not a chat model for text."
            yield error("writer_not_a_chat_model", WRITER, message, default)
        elif not memory.fits:
            message = f"{writer.id} needs about {memory.peak_gib:.1f} GiB to write, too much for the {plan.gpu.name}."
            yield warning("writer_too_large", WRITER, message, default)
        if writer.gated:
            message = f"{writer.id} is gated: accept its terms, and add HF_TOKEN to the secrets."
            yield notice("gated", WRITER, message)
    if writer.total_parameters < SMALL_WRITER:
        message = f"{writer.id} is small for a writer. Read its pairs, or name a larger one."
        yield notice("writer_small", WRITER, message)
    if plan.recipe.processes > 1:
        fix = use_one_gpu(plan.recipe)
        message = (
            "Questions are written on one GPU. To train on several, bring questions.csv back as the data."
        )
        yield error("writer_needs_one_gpu", "hardware.num_gpus", message, fix)
    if plan.recipe.output.storage == "hub":
        message = "The Hub keeps the checkpoints but not the questions, so a new runtime writes those again."
        fix = Fix("Use Drive", {"output.storage": "drive"})
        yield warning("questions_not_kept", "output.storage", message, fix)


TASK = replace(
    sft.TASK,
    name="questions",
    needs=_needs,
    encoder=TaskEncoder(_make_encoder, _check_rows),
    fixed={"data.merge_labels": False},
    workload=_workload,
    checks=(
        check_shape,
        check_documents,
        refuse("data.answer_kind", "These answers are graded by their facts."),
        check_writer,
        check_cuts,
        *CAUSAL_ADAPTERS,
        *LEARNING_RATE_CHECKS,
    ),
)
