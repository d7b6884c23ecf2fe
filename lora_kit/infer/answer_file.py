"""Answering a file of new rows, so that a lost runtime costs at most one batch."""

import hashlib
import json
from pathlib import Path

from tqdm.auto import tqdm

from ..evaluate.metric import Answer
from ..evaluate.responders import to_be_answered
from ..export.answer_tables import write_answers
from ..io.types import NewRow
from .assistant import Assistant

BATCH_ROWS = 128


def answer_file(assistant: Assistant, new_rows: list[NewRow], folder: Path) -> Path:
    """Write answers.csv. A row with no system message or tools of its own gets those of training."""
    model, responder, adapter = assistant.model, assistant.responder, assistant.adapter
    assert responder
    rows = [
        to_be_answered(row["messages"], assistant.opening, row.get("tools", assistant.tools))
        for row in new_rows
    ]
    template = getattr(responder.tokenizer, "chat_template", None)  # An image processor has none.
    answerer = [model.config.name_or_path, type(responder).__name__, template]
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
