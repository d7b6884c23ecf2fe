"""Answering a file of new rows, so that a lost runtime costs at most one batch."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..evaluate.metric import Answer
from ..evaluate.responders import to_be_answered
from ..io.types import Message, NewRow, Record, Row
from .answer_tables import write_answers

BATCH_ROWS = 128


class Answerer(Protocol):
    tokenizer: PreTrainedTokenizerBase

    def answer(self, model: PreTrainedModel, rows: Sequence[Row]) -> list[Answer]: ...


def answer_file(
    model: PreTrainedModel,
    responder: Answerer,
    new_rows: list[NewRow],
    opening: list[Message],
    tools: list[Record] | None,
    adapter: Path,
    folder: Path,
) -> Path:
    """A row with no system message or tools of its own gets `opening` and `tools`."""
    rows = [to_be_answered(row["messages"], opening, row.get("tools", tools)) for row in new_rows]
    answerer = [model.config.name_or_path, type(responder).__name__, responder.tokenizer.chat_template]
    asked = json.dumps([rows, answerer]).encode()
    key = hashlib.sha256(asked + (adapter / "adapter_model.safetensors").read_bytes()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").touch()  # It marks the folder's files as this notebook's.
    path, journal = folder / "answers.csv", folder / f".answers-{key}.jsonl"
    # What follows the last line break was cut short.
    saved = journal.read_text(encoding="ascii").split("\n")[:-1] if journal.exists() else []
    answers = [Answer(*json.loads(line)) for line in saved]
    if answers:
        print(f"{len(answers):,} of {len(rows):,} rows were answered earlier.")
    with journal.open("a", encoding="ascii") as file:
        file.truncate(sum(len(line) + 1 for line in saved))
    with tqdm(total=len(rows), initial=len(answers), unit=" rows") as progress:
        for start in range(len(answers), len(rows), BATCH_ROWS):
            batch = range(start, min(start + BATCH_ROWS, len(rows)))
            written = iter(responder.answer(model, [rows[at] for at in batch if not new_rows[at]["note"]]))
            answers += [Answer("", note) if (note := new_rows[at]["note"]) else next(written) for at in batch]
            with journal.open("a", encoding="ascii", newline="\n") as file:
                file.writelines(json.dumps(answer) + "\n" for answer in answers[start:])
            progress.update(len(batch))
    write_answers(path, new_rows, answers)
    if unanswered := sum(answer.note.startswith("Not answered") for answer in answers):
        print(f"⚠️ {unanswered:,} rows have no answer. Their note says why.")
    return path
