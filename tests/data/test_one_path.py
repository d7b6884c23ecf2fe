"""`lora-notebook data`, `check` and a notebook's load_rows get the same rows from the same file."""

import gzip
import json
import shutil

import pytest

import lora_kit as kit
from lora_kit.kinds.known import kind_of
from notebook_builder import Recipe, check
from notebook_builder.cli import main
from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions
from tests.data.rows import jsonl
from tests.support.tiny_media import as_csv, clip, colour_folders, picture, write_zip

pytestmark = pytest.mark.usefixtures("offline")

TABLE = "question,answer\n" + "".join(f"Q{n},A{n}\n" for n in range(30)) + "No answer,\n"
IMAGES = colour_folders(12)
SIDES = {
    f"{'test' if at % 4 == 0 else 'train'}/{name}": file for at, (name, file) in enumerate(IMAGES.items())
}
NOTES = {f"{'test' if n < 2 else 'train'}/{n}.md": f"# Part {n}\n\nIt is oiled on day {n}." for n in range(8)}
CASES = {
    "a table": ("a.csv", TABLE, ["data.max_rows=9", "data.seed=3"]),
    "a gzipped table": ("a.csv.gz", gzip.compress(TABLE.encode()), []),
    "a zipped table": ("a.zip", {"inner/a.csv": TABLE}, []),
    "a message a row": ("a.csv", "chat_id,role,text\n1,user,Hi\n1,assistant,Ho\n2,user,A\n2,bot,B\n", []),
    "a dialect": ("a.jsonl", jsonl({"question": "Q", "answers": {"text": ["A"]}}), []),
    "pairs": ("a.jsonl", jsonl({"prompt": "Q", "chosen": "a", "rejected": "b"}), ["method=dpo"]),
    "labelled texts": ("a.csv", "text,label\nGood,yes\nBad,no\n", ["method=classify"]),
    "documents": ("a.zip", NOTES, []),
    "documents to ask about": ("a.zip", NOTES | {"logo.png": picture()}, ["goal=questions"]),
    "images beside a document": ("a.zip", IMAGES | {"DESCRIPTION.md": "Colours."}, ["goal=images"]),
    "images in train and test": ("a.zip", SIDES, ["goal=images"]),
    "one table for both folders": (
        "a.zip",
        SIDES | {"metadata.csv": as_csv(("file_name", "answer"), *((name, name[-6:]) for name in SIDES))},
        ["goal=images"],
    ),
    "audio": (
        "a.zip",
        {"a.wav": clip(), "a.txt": "One.", "b.wav": clip(500), "b.txt": "Two."},
        ["goal=speech"],
    ),
}


def records_of(dataset):
    return [kind_of(dataset).as_record(row) for row in dataset.rows] if dataset else []


@pytest.mark.parametrize("case", CASES)
def test_all_three_agree(case, tmp_path, capsys):
    name, content, words = CASES[case]
    path = tmp_path / name
    if isinstance(content, dict):
        write_zip(path, content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    assert main(["data", str(path), *words]) == 0
    printed = list(map(json.loads, capsys.readouterr().out.splitlines()))

    selection = check(Recipe.loads("", [f"data.source={path}", *words])).data.selection
    checked = selection.train
    options = vars(checked.options) | {"max_rows": selection.limit, "seed": selection.seed}
    loaded = kit.load_rows(path, **options)

    assert printed and printed == list(map(kind_of(checked).as_record, selection.rows)) == records_of(loaded)
    assert records_of(selection.evaluation) == records_of(loaded.test)
    assert bool(loaded.test) == (
        case in ("documents", "images in train and test", "one table for both folders")
    )
    assert loaded.notes == checked.notes


def test_a_note_has_fields_and_an_error_stops_a_notebook(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nGood,yes\n")
    [note] = kit.load_rows(path, quiet=True).notes
    assert (note.code, note.level, note.option) == ("ambiguous_shape", "error", "prompt_column")
    for changes in note.choices.values():
        assert kit.load_rows(path, **changes).rows
    with pytest.raises(RuntimeError, match=r"a\.csv: "):
        kit.load_rows(path)


def test_rows_of_another_kind_stop_a_notebook(tmp_path):
    (path := tmp_path / "a.csv").write_text(TABLE)
    with pytest.raises(RuntimeError, match="needs pairs of a chosen"):
        kit.load_rows(path, "pairs")


def test_a_copy_of_a_file_is_not_read_again(tmp_path):
    (first := tmp_path / "a.csv").write_text(TABLE)
    (tmp_path / "upload").mkdir()
    second = shutil.copy(first, tmp_path / "upload")
    assert load_source(DataOptions(source=str(first))) is load_source(DataOptions(source=second))
