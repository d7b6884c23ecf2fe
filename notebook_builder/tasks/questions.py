"""Answering questions about documents: a model writes pairs from their passages, and is then trained on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from lora_kit.documents.pairs import split_statements
from lora_kit.documents.passages import estimate_tokens
from lora_kit.documents.prompts import PAIR_TOKENS, writing_prompt
from lora_kit.evaluate.metric import LOSS, STOP_RATE
from lora_kit.io.types import Row
from lora_kit.tokens.encoders import IGNORED, Encoder, TextEncoder, Tokens
from lora_kit.train.schedule import steps_for_facts

from ..data.answers import AnswerFacts
from ..data.encoding import Encoded, Encoding, TaskEncoder
from ..data.records import Shape
from ..data.report import DataFacts, Selection
from ..data.tokenizer import LightTokenizer
from ..plan.checks.fixes import set_to_default
from ..plan.plan import Plan
from ..plan.workload import Workload, Writing, workload_of_rows
from ..plan.writer import writer_memory
from ..recipe import Fix, Problem, Recipe
from . import sft
from ._answer_checks import check_rate, check_rate_trials
from ._text import CHAT_ENCODER

WRITER = "documents.writer"
KEPT_SHARE = 0.75  # Of the pairs that are asked for.
PAIR_LENGTHS = (40, 48, 56, 64, 96)  # With the chat template.
UNSEEN_SENTENCES, UNSEEN_PROMPT = 300, 450
SMALL_WRITER = 1_000_000_000


def _is_chosen(recipe: Recipe) -> bool:
    return recipe.documents.learn == "questions"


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


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    if data.selection.train.shape != "passages":
        workload = workload_of_rows(data)
        return replace(workload, answers=AnswerFacts("facts", steps_for_facts(workload.count)))
    writing = _writing(data.selection, recipe.documents.questions)
    count = max(1, round(writing.sentences * recipe.documents.questions * KEPT_SHARE))
    answers = AnswerFacts("facts", steps_for_facts(count))
    return Workload(list(PAIR_LENGTHS), count, False, False, answers=answers, may_share=True, writing=writing)


def _check_data(plan: Plan) -> Iterator[Problem]:
    selection, writing = plan.data.selection, plan.workload.writing
    if selection.evaluation and selection.evaluation.shape == "passages":
        message = "Measuring needs questions with their answers, such as a CSV file, and these are documents."
        yield Problem("error", "data.eval_source", message, (set_to_default("data.eval_source"),))
    if writing and not writing.sentences:
        yield Problem("error", "data.source", "The documents hold no sentence to ask about.")
    if plan.recipe.data.answer_kind != "auto":
        message = "These answers are graded by their facts."
        yield Problem("error", "data.answer_kind", message, (set_to_default("data.answer_kind"),))


def _check_writer(plan: Plan) -> Iterator[Problem]:
    if not (plan.writer_run and (writer := plan.writer)):
        return
    reset = (set_to_default(WRITER),)
    if plan.recipe.documents.writer:
        for problem in writer.problems:
            yield Problem(problem.level, WRITER, problem.message, reset)
        if writer.encoder or writer.architecture.encoder_depth or not writer.text_alone:
            yield Problem("error", WRITER, f"{writer.id} is not a chat model for text.", reset)
        elif not (memory := writer_memory(writer, plan.gpu, plan.writer_run)).fits:
            message = f"{writer.id} needs about {memory.peak_gib:.1f} GiB to write, too much for the {plan.gpu.name}."
            yield Problem("warning", WRITER, message, reset)
        if writer.gated:
            yield Problem(
                "notice", WRITER, f"{writer.id} is gated: accept its terms, and add HF_TOKEN to the secrets."
            )
    if writer.total_parameters < SMALL_WRITER:
        yield Problem(
            "notice", WRITER, f"{writer.id} is small for a writer. Read its pairs, or name a larger one."
        )
    if plan.recipe.processes > 1:
        fix = Fix("Use one GPU", {"hardware.num_gpus": 1, "hardware.num_nodes": 1})
        message = (
            "Questions are written on one GPU. To train on several, bring questions.csv back as the data."
        )
        yield Problem("error", "hardware.num_gpus", message, (fix,))
    if plan.recipe.output.storage == "hub":
        message = "The Hub keeps the checkpoints but not the questions, so a new runtime writes those again."
        yield Problem("warning", "output.storage", message, (Fix("Use Drive", {"output.storage": "drive"}),))


TASK = replace(
    sft.TASK,
    name="questions",
    claims=lambda model: False,
    chosen_by=_is_chosen,
    template="tasks/questions.jinja",
    metrics=(LOSS, STOP_RATE),
    own_options=("documents.learn",),
    shapes=("passages", "messages"),
    mixes_shapes=True,
    encoder=TaskEncoder(_make_encoder, _check_rows),
    workload=_workload,
    checks=(_check_data, _check_writer),
    last_checks=(check_rate, check_rate_trials),
    dataset_uses=(),
)
