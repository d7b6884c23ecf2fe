"""The options of training on documents."""

from typing import Literal

from .inputs import SMALL_MODEL
from .option import PLACE, Section, option

WITH_QUESTIONS = ("documents.learn", ("questions",))


class DocumentOptions(Section):
    group = "documents"
    methods = ("sft", "embed")

    learn: Literal["text", "lookup", "questions"] = option(
        "text",
        "Learn from documents",
        "Their text teaches their style and terms. With lookup, the model finds passages and answers from them. "
        "With questions, it learns the facts by heart, from pairs that a model writes, and needs no search.",
        by_method={"embed": "questions"},
    )
    writer: str = option(
        "",
        "Writer of the questions",
        "Left empty, the model that is trained. A larger one writes better pairs, and is freed before training.",
        pattern=(f"|{PLACE}", "a Hub id or a folder"),
        by_method={"embed": SMALL_MODEL},
        applies=("documents.learn", ("lookup", "questions")),
    )
    questions: int = option(
        4,
        "Questions per sentence",
        "A fact is learned from several wordings. Fewer are quicker, and with 1 none can be held out.",
        expert=True,
        low=1,
        high=12,
        by_method={"embed": 2},
        applies=WITH_QUESTIONS,
    )
    passage_length: int | Literal["auto", "paragraph"] = option(
        "auto",
        "Passage length",
        "A passage's maximum length in tokens, roughly. auto goes by the model and the max length. With paragraph, a "
        "plain text file gives a row for each paragraph, as suits a collection of poems.",
        expert=True,
        low=32,
        high=100_000,
    )
    more_passages: str = option(
        "",
        "More passages",
        "To search among, beside those that have queries: documents, or a table with a passage in each row.",
        methods=("embed",),
    )
