"""The choices that the app and the notebook make alike for an embedding model."""

import re
from pathlib import PurePath

PIECE_TOKENS = 256  # One vector blurs a longer text, so that is searched in pieces.
PASSAGE_TOKENS = 192  # Of a document's passage. With its headings, it is one piece.
WRITTEN_SENTENCES = 3000  # For an embedding model, queries are written about at most so many.
# Reading is a skill, so a sample of the documents' sentences is enough to write questions about.
LOOKUP_SENTENCES, LOOKUP_QUESTIONS = 150, 2
STEPS_FOR_READING = {"steps": 40, "most_epochs": 2}
USUAL_RATE = 3.5e-4  # At a hidden size of 2,048 and an alpha of 32.
# By a model's name, where only its card states them.
CARD_PREFIXES = {
    r"\be5-(small|base|large)(?!-instruct)": {"query": "query: ", "document": "passage: "},
    r"\bbge-\w+-en\b": {"query": "Represent this sentence for searching relevant passages: ", "document": ""},
}


def card_prefixes(model_id: str) -> dict[str, str]:
    name = PurePath(model_id).name.lower()
    return next((dict(prefixes) for mark, prefixes in CARD_PREFIXES.items() if re.search(mark, name)), {})


def steps_for_search(pairs: int) -> dict[str, int]:
    """The other passages of a step are a query's negatives, so a step takes many rows."""
    return {"steps": 60, "most_epochs": 4, "step_rows": min(128, max(16, pairs // 30))}
