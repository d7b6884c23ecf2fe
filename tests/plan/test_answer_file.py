"""From a file of rows to answer to answers.csv and answers.xlsx, with a stand-in for the model."""

import base64
import csv
import datetime
import io
import json
import random
import sys
from dataclasses import replace
from types import SimpleNamespace

import openpyxl
import pytest

from lora_kit.evaluate.metric import Answer
from lora_kit.infer.answer_file import answer_file
from lora_kit.infer.config import PredictorConfig
from lora_kit.io.embedded_data import find_or_upload
from lora_kit.io.files import read_content
from lora_kit.io.options import FileOptions
from lora_kit.media.new_rows import media_to_answer
from notebook_builder import build, check
from notebook_builder.data.media import new_store
from tests.support.cells import code_of, faults_in
from tests.support.samples import recipe_of, sorted_things, write_rows
from tests.support.tiny_media import picture

pytestmark = pytest.mark.usefixtures("offline")

TEXTS = (
    "late",
    "Grüße, 日本",
    'a 5" nail',
    "two\nlines",
    '"Hi" she said',
    " spaced ",
    "1,000 or so; yes",
    "007",
)


def echo(rows):
    return [Answer(f"Re: {row['messages'][-1]['content']}", "", 0.5) for row in rows]


def silent(rows):
    return [Answer("", "") for _ in rows]


@pytest.fixture
def recipe(tmp_path):
    return recipe_of({"data.source": write_rows(tmp_path / "rows.jsonl", sorted_things(20))})


@pytest.fixture
def answered(recipe, tmp_path):
    """The rows of answers.csv for a file, after they have travelled as JSON."""
    (tmp_path / "adapter_model.safetensors").touch()

    def answer(name, content=None, ask=echo, **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content)
        plan = check(recipe.override({"predict.source": str(tmp_path / name)}))
        assert not plan.errors
        rows = json.loads(json.dumps(plan.data.selection.new_rows))
        config = replace(PredictorConfig("TextPredictor", "base"), **settings)
        predictor = SimpleNamespace(ask=ask, config=config, adapter=tmp_path, identity=tuple)
        predictor.more_columns = lambda prompts: {}
        path = answer_file(predictor, rows, tmp_path / "out")
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return answer


def as_line(cells, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerow(cells)
    return text.getvalue()


def messy_row(chance, number, delimiter):
    """A line of the file, the cells that must come back, and whether it must be answered."""
    cells = [str(number), chance.choice(TEXTS), chance.choice(("-12.50", "x", ""))]
    fault = chance.choice(("short", "long", "open quote", "inches", "blank", "no prompt", *[""] * 10))
    if fault == "open quote":
        cells[1] = '"never closed'
    elif fault == "inches":
        cells[1:] = chance.choice((['a nail of 5"', "x"], ["a nail", '5"']))
    elif fault == "no prompt":
        cells[1] = ""
    elif fault == "blank":
        cells = [""]
    elif fault == "long":
        cells.append("one too many")
    elif fault == "short":
        cells.pop()
    quoted = fault not in ("open quote", "inches", "blank")
    line = as_line(cells, delimiter) if quoted else delimiter.join(cells) + "\n"
    return line, cells, fault in ("", "short", "inches")


@pytest.mark.parametrize("seed", range(30))
def test_every_row_keeps_its_place_and_its_values(answered, seed):
    chance = random.Random(seed)
    delimiter, count = chance.choice(",;\t"), chance.choice((4, 40, 400))
    rows = [messy_row(chance, number, delimiter) for number in range(count)]
    rows.append((as_line(last := [str(count), "last", "x"], delimiter), last, True))
    text = as_line(["id", "prompt", "amount"], delimiter) + "".join(line for line, *_ in rows)
    for found, (_, cells, is_whole) in zip(answered("new.csv", text.encode()), rows, strict=True):
        own = [found.get(name, "") for name in ("id", "prompt", "amount", "column 4")]
        assert own == [*cells, "", "", ""][:4]
        assert found["answer"] == f"Re: {cells[1]}" if is_whole else found["note"] or found["answer"]


def test_unreadable_rows_keep_their_id(answered):
    lines = b'{"id": 1, "prompt": "a"} {"id": 2, "prompt": "b"}\n'
    lines += b'{"id": "T-3", "prompt": "cut\n{"id": 4, "prompt": "d"}\n'
    found = answered("new.jsonl", lines)
    assert [(row["id"], row["answer"]) for row in found] == [
        ("1", "Re: a"),
        ("2", "Re: b"),
        ("T-3", ""),
        ("4", "Re: d"),
    ]
    assert found[2]["unreadable_text"] == '{"id": "T-3", "prompt": "cut'
    damaged = answered("new.csv", "id,prompt\n1,Grüße\n".encode() + "2,Café\n".encode("cp1252"))[1]
    assert (damaged["id"], damaged["prompt"]) == ("2", "Caf?") and "damaged" in damaged["note"]


STORED = [
    (-1234.5678, "#,##0;\\(#,##0\\)", "-1234.5678"),
    (0.125, "0%", "0.125"),
    (7, "000", "007"),
    (datetime.datetime(2024, 1, 17), "mmm-yy", "2024-01-17"),
    (datetime.datetime(2024, 1, 17, 15, 4, 5), "d/m", "2024-01-17 15:04:05"),
    (datetime.time(15, 4, 5), "h:mm", "15:04:05"),
    (datetime.timedelta(hours=26, seconds=5), "[h]:mm", "26:00:05"),
    (True, "General", "TRUE"),
    ("#N/A", "General", "#N/A"),
    ("007", "General", "007"),
    ("+44 20 7946 0958", "General", "'+44 20 7946 0958"),
    ("=1+1", "General", "'=1+1"),
    (None, "General", ""),
]


def test_a_workbook_keeps_its_stored_values_and_their_types(answered, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["value", "prompt"])
    for row, (value, style, _) in enumerate(STORED, 2):
        book.active.append([value, "Which?"])
        book.active.cell(row, 1).number_format = style
    book.active["A13"].data_type = "s"  # Text, and no formula.
    book.save(tmp_path / "new.xlsx")
    assert [row["value"] for row in answered("new.xlsx")] == [text for *_, text in STORED]
    given, written = (openpyxl.load_workbook(tmp_path / name) for name in ("new.xlsx", "out/answers.xlsx"))
    before, after = (
        [(cell.value, cell.data_type, cell.number_format) for cell in each.active["A"]]
        for each in (given, written)
    )
    assert after == before
    assert [cell.value for cell in written.active[2]][1:] == ["Which?", "Re: Which?", 0.5, None]

    answered("new.xlsx")
    assert not list(tmp_path.glob("out/answers-*"))
    written.active["C2"] = "Corrected by hand"
    written.save(tmp_path / "out/answers.xlsx")
    answered("new.xlsx")
    [kept] = tmp_path.glob("out/answers-*")
    assert openpyxl.load_workbook(kept).active["C2"].value == "Corrected by hand"


def test_saved_answers_count_only_for_the_same_model_and_settings(answered, capsys):
    assert answered("new.csv", b"id,prompt\n1,a\n", silent, labels=["a"])[0]["answer"] == ""
    assert answered("new.csv")[0]["answer"] == "Re: a"
    answered("new.csv", base_model="another")
    assert "answered earlier" not in capsys.readouterr().out
    answered("new.csv")
    assert "1 of 1 rows were answered earlier" in capsys.readouterr().out


def test_private_rows_to_answer_stay_out_of_the_notebook(recipe, tmp_path):
    (tmp_path / "new.csv").write_text("id,prompt\n1,A secret\n")
    built = build(
        recipe.override({"predict.source": str(tmp_path / "new.csv"), "data.read_in_notebook": True})
    )
    assert built.plan.data.selection.packed is None and not built.files
    (tmp_path / "cells.py").write_text(code := "\n".join(code_of(built).values()), encoding="utf-8")
    assert "PREDICT_FILE" in code and faults_in(tmp_path / "cells.py") == ""


def test_a_picture_that_is_written_into_a_row_stays_out_of_its_cells():
    address = f"data:image/png;base64,{base64.b64encode(picture('red')).decode()}"
    line = json.dumps(
        {"id": 7, "messages": [{"role": "user", "content": [{"type": "image", "image": address}]}]}
    )
    table = read_content(lambda: (f"{line}\n{line[:-5]}\n".encode(), "new.jsonl"), FileOptions())
    rows = [row for _, row in media_to_answer(table, None, "image", new_store("image"), "", [])]
    assert [(row["cells"]["id"], bool(row["note"])) for row in rows] == [("7", False), ("7", True)]
    assert address[30:60] not in str(rows)


def test_on_colab_a_missing_private_file_is_asked_for_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uploads = iter(["new.csv"])
    files = SimpleNamespace(upload=lambda: {(name := next(uploads)): (tmp_path / name).touch()})
    with pytest.raises(RuntimeError, match=r"no file at gone/new\.csv"):
        find_or_upload("gone/new.csv")
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(files=files))
    assert [str(find_or_upload("gone/new.csv")) for _ in range(2)] == ["new.csv"] * 2
