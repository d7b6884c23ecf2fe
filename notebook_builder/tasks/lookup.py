"""Answering from the passages that a search finds in documents. Written questions teach the model to read them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from lora_kit.documents.passages import estimate_tokens
from lora_kit.documents.reading import DISTRACTORS
from lora_kit.kinds.documents import LOOKUP
from lora_kit.search.settings import LOOKUP_QUESTIONS, LOOKUP_SENTENCES, PASSAGE_TOKENS, STEPS_FOR_READING

from ..catalog.model_facts import ModelFacts
from ..data.answers import AnswerFacts
from ..data.languages import choose_encoder
from ..data.records import DataNeeds
from ..data.report import DataFacts
from ..plan.draft import Draft
from ..plan.workload import Workload
from ..problems import UNSUPPORTED, error, reset
from ..recipe import Fix, Problem, Recipe
from ..recipe.inputs import EMBEDDER, MULTILINGUAL_EMBEDDER
from . import questions
from ._workloads import with_answers

RERANKERS = {
    EMBEDDER: "deepset/tinyroberta-squad2",
    MULTILINGUAL_EMBEDDER: "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1",
}
PROMPT_TOKENS = 110  # The task, the question, the answer and the chat template.


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    return questions.needs_passages(recipe, ("passages", "messages"), PASSAGE_TOKENS)._replace(
        kind_name=LOOKUP.name
    )


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    selection = data.selection
    writing, count = questions.plan_writing(selection, LOOKUP_QUESTIONS, LOOKUP_SENTENCES)
    sizes = [
        estimate_tokens(row["text"])
        for row in selection.rows[:: len(selection.rows) // 300 + 1]
        if "text" in row
    ]
    passage = fmean(sizes) if sizes else selection.train.passage_tokens
    lengths = [PROMPT_TOKENS + math.ceil((1 + others) * passage) for others in DISTRACTORS]
    embedder, _ = choose_encoder(selection.train, EMBEDDER, MULTILINGUAL_EMBEDDER)
    workload = Workload(
        lengths, count, split=False, final=False, may_share=True, extras=questions.INDEX_EXTRAS
    )
    return replace(
        with_answers(workload, AnswerFacts("facts", STEPS_FOR_READING)),
        writing=writing,
        search_models=(embedder, RERANKERS[embedder]),
        validates=False,  # The loss goes by an answer's wording, and not by its facts.
        last_pass=False,  # It learns to read, and no row's fact.
    )


def _check_outputs(plan: Draft) -> Iterator[Problem]:
    if plan.recipe.output.ollama:
        message = "Ollama cannot look the documents up, and this model does not learn them."
        by_heart = Fix("Learn them by heart", {"documents.learn": "questions"})
        yield error(UNSUPPORTED, "output.ollama", message, reset("output.ollama"), by_heart)


TASK = replace(
    questions.TASK,
    name="lookup",
    needs=_needs,
    workload=_workload,
    checks=(*questions.TASK.checks, _check_outputs),
)
