"""Answering a file of new rows, so that a lost runtime costs at most one batch."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..metrics.metric import Answer
from ..metrics.responders import to_be_answered
from ..reading.types import Message, NewRow, Record, Row
from .spreadsheets import write_csv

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
    asked = json.dumps([rows, responder.tokenizer.chat_template]).encode()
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
    _write_answers(path, new_rows, answers)
    if unanswered := sum(answer.note.startswith("Not answered") for answer in answers):
        print(f"⚠️ {unanswered:,} rows have no answer. Their note says why.")
    return path


def _write_answers(path: Path, new_rows: list[NewRow], answers: list[Answer]) -> None:
    """The answers of an earlier file or adapter are kept beside the new ones."""
    own = list(dict.fromkeys(name for row in new_rows for name in row["cells"]))
    added = {"answer": [answer.text for answer in answers]}
    if any(answer.confidence is not None for answer in answers):
        added["confidence"] = [
            "" if each.confidence is None else f"{each.confidence:.4f}" for each in answers
        ]
    added["note"] = [answer.note for answer in answers]
    columns = [*own]
    for name in added:
        while name in columns:  # The file has such a column of its own.
            name = f"model_{name}"
        columns.append(name)
    earlier = path.read_bytes() if path.exists() else b""
    if earlier:
        kept = path.with_name(f"answers-{hashlib.sha256(earlier).hexdigest()[:8]}.csv")
        kept.write_bytes(earlier)
    cells = ([row["cells"].get(name, "") for name in own] for row in new_rows)
    write_csv(path, columns, ([*first, *rest] for first, *rest in zip(cells, *added.values(), strict=True)))
    if earlier == path.read_bytes():
        kept.unlink()
    elif earlier:
        print(f"The earlier answers are now in {kept.name}.")
