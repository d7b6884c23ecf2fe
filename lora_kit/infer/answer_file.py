"""Answering a file of new rows, so that an interruption costs at most one batch."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from tqdm.auto import tqdm

from ..evaluate.metric import Answer
from ..export.answer_tables import keeping_earlier, write_answers
from ..io.options import ReadOptions
from ..io.rows import first_prompt
from ..io.shapes import SHAPES
from ..io.types import NewRow, Row
from ..kinds.answering import load_new_rows
from ..kinds.dataset import Dataset
from .predictor import Predictor

BATCH_ROWS = 512  # As many as generation takes at once.


def answer_file(predictor: Predictor, new_rows: list[NewRow], folder: Path) -> Path:
    """Write answers.csv into a run's folder, and for the rows of a workbook answers.xlsx too."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").touch()  # It marks the folder's files as this notebook's.
    answers = answer_in_batches(predictor, new_rows, journal_for(predictor, new_rows, folder))
    more = more_columns(predictor, new_rows)
    with keeping_earlier(path := folder / "answers.csv"):
        write_answers(path, new_rows, answers, more)
    with keeping_earlier(workbook := folder / "answers.xlsx"):
        if any("stored" in row for row in new_rows):
            write_answers(workbook, new_rows, answers, more)
            print("Saved", workbook)
    return path


def predict_file(
    predictor: Predictor,
    source: str | Path,
    output: str | Path,
    column: str = "",
    template: str = "",
    **options: object,
) -> Path:
    """Answer each row of a file into `output`, a .csv or .xlsx file. After an interruption, call it again.

    The prompt is made from the columns that training used, unless `column` or `template` names others. `options`
    are sheet, encoding, delimiter and header_row.
    """
    check_paths(source := Path(source).expanduser(), output := Path(output).expanduser())
    like = trained_like(predictor, column, template)
    new_rows = load_new_rows(str(source), like, media=predictor.media, **options)
    journal = journal_for(predictor, new_rows, output.parent)
    answers = answer_in_batches(predictor, new_rows, journal)
    with keeping_earlier(output):
        write_answers(output, new_rows, answers, more_columns(predictor, new_rows))
    journal.unlink()
    return output


def more_columns(predictor: Predictor, new_rows: list[NewRow]) -> dict[str, list[str]]:
    return predictor.more_columns(
        ["" if row["note"] else first_prompt(conversation_of(row)) for row in new_rows]
    )


def check_paths(source: Path, output: Path) -> None:
    if not source.exists():
        raise RuntimeError(f"There is no file {source.absolute()}.")
    if output.suffix.lower() not in (".csv", ".xlsx") or output.is_dir():
        raise RuntimeError(f"Cannot write {output}: give the name of a file that ends in .csv or .xlsx.")
    if not output.parent.is_dir():
        raise RuntimeError(f"Cannot write {output}: there is no folder {output.parent}.")
    if output.resolve().is_relative_to(source.resolve()) or (output.exists() and output.samefile(source)):
        raise RuntimeError(
            f"Writing {output} would change {source}, which is to be answered. Name another file."
        )


def trained_like(predictor: Predictor, column: str, template: str) -> Dataset:
    """Stands for the training data, as far as reading new rows depends on it."""
    config = predictor.config
    function, arguments = config.columns or ("", {})
    # Those of preferences and rewards cannot be read without their answers, so only their prompt is looked for.
    is_usable = bool(function) and SHAPES.get(function, "classes") == "classes"
    if config.pairs and not is_usable:
        column = column or "prompt,response"
    if column or template:
        texts = dict(
            zip(("prompt", "second"), column.split(",", 1) if config.pairs else [column], strict=False)
        )
        function, is_usable = "from_labelled_text", True
        arguments = {"response": "answer", **({"template": template} if template else texts)}
    names = ("prompt", "second", "instruction", "context") if is_usable else ("prompt",)
    options = ReadOptions(
        kind="auto" if predictor.media is None else predictor.takes,
        prompt_column=",".join(str(arguments[name]) for name in names if arguments.get(name)),
        prompt_template=str(arguments.get("template") or ""),
    )
    asked: Row = {"messages": [{"role": "user", "content": config.image_prompt or ""}]}
    rows = [] if config.image_prompt is None else [asked]
    return Dataset("training", options, rows, mapping=(function, arguments) if is_usable else None)


def conversation_of(row: NewRow) -> Row:
    return (
        {"messages": row["messages"], "tools": row["tools"]}
        if "tools" in row
        else {"messages": row["messages"]}
    )


def journal_for(predictor: Predictor, new_rows: list[NewRow], folder: Path) -> Path:
    """Answers are taken up only for the same rows, from the same model."""
    asked = [[conversation_of(row), row["note"]] for row in new_rows]
    digest = hashlib.sha256(json.dumps([asked, asdict(predictor.config), predictor.identity()]).encode())
    for file in sorted(predictor.adapter.iterdir()):
        if file.suffix in (".safetensors", ".json", ".jinja"):
            digest.update(file.read_bytes())
    return folder / f".answers-{digest.hexdigest()[:12]}.jsonl"


def answer_in_batches(predictor: Predictor, new_rows: list[NewRow], journal: Path) -> list[Answer]:
    predictor.ask([])  # It raises if the model is gone, before any file is written.
    # What follows the last line break was cut short.
    saved = journal.read_text(encoding="ascii").split("\n")[:-1] if journal.exists() else []
    answers = [Answer(*json.loads(line)) for line in saved]
    if answers:
        print(f"{len(answers):,} of {len(new_rows):,} rows were answered earlier.")
    with journal.open("a", encoding="ascii") as file:
        file.truncate(sum(len(line) + 1 for line in saved))
    with tqdm(total=len(new_rows), initial=len(answers), unit=" rows") as progress:
        for start in range(len(answers), len(new_rows), BATCH_ROWS):
            batch = new_rows[start : start + BATCH_ROWS]
            written = iter(predictor.ask([conversation_of(row) for row in batch if not row["note"]]))
            answers += [Answer("", row["note"]) if row["note"] else next(written) for row in batch]
            with journal.open("a", encoding="ascii", newline="\n") as file:
                file.writelines(json.dumps(answer) + "\n" for answer in answers[start:])
            progress.update(len(batch))
    if unanswered := sum(answer.note.startswith("Not answered") for answer in answers):
        print(f"⚠️ {unanswered:,} rows have no answer. Their note says why.")
    return answers
