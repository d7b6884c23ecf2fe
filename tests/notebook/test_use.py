"""Using the trained model: answer(), chat(), and a file of new rows."""

import csv
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.kernel import CellError
from tests.support.samples import ROOT, WORDS, sorted_things, things, write_rows
from tests.support.tiny_encoders import make_tiny_encoder

pytestmark = pytest.mark.model

NEW_ROWS = [
    ["id", "Prompt", "answer"],
    ["007", "a ripe pear", "=1+1"],
    ["8", "", "empty"],
    ["9", "oak " * 3000, "long"],
    ["-10", 'Grüße, "日本"\nzwei', "@x"],
    *([str(n), f"the elm {n}", ""] for n in range(3)),
]


@pytest.fixture
def answering(notebook, tmp_path):
    with (tmp_path / "new.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(NEW_ROWS)
    return notebook({"predict.source": str(tmp_path / "new.csv")}, rows=sorted_things(40))


def read_answers(tmp_path):
    content = (tmp_path / "out/answers.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(content.decode("utf-8-sig").splitlines(keepends=True)))


def test_every_row_keeps_its_place_and_an_interrupted_file_is_taken_up(
    answering, kernel, assert_same_at_home, tmp_path
):
    kernel.run_all(answering)
    assert_same_at_home(file=tmp_path / "new.csv")
    header, *lines = whole = read_answers(tmp_path)
    assert header == ["id", "Prompt", "answer", "model_answer", "confidence", "note"]
    assert [line[:2] for line in lines] == [row[:2] for row in NEW_ROWS[1:]]
    assert [lines[0][2], lines[3][2]] == ["'=1+1", "'@x"]
    assert lines[1][3:] == ["", "", "Not answered: the prompt is empty."]
    assert lines[2][3] == ""
    assert "is the limit" in lines[2][5]
    assert lines[0][3] == kernel.value("answer('a ripe pear')")
    assert float(lines[0][4]) == pytest.approx(
        kernel.value("answer('a ripe pear', True).confidence"), abs=0.01
    )

    [journal] = (tmp_path / "out").glob(".answers-*")
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:5])[:-9])
    (tmp_path / "out/answers.csv").unlink()
    kernel.execute(
        "asked, plain = [], answer.ask\nanswer.ask = lambda rows: asked.extend(rows) or plain(rows)"
    )
    assert "4 of 7 rows were answered earlier" in kernel.run("predict")
    assert kernel.value("len(asked)") == 3
    assert [line[:4] for line in read_answers(tmp_path)] == [line[:4] for line in whole]

    kernel.execute("del carried['predict'][1:]")
    assert "The earlier answers are now in" in kernel.run("predict")
    assert len(read_answers(tmp_path)) == 2
    assert len(list((tmp_path / "out").glob("answers-*.csv"))) == 1

    kernel.run("model")  # It is untrained again.
    for cell in ("predict", "ask"):
        with pytest.raises(CellError, match="Run the cell under “Use it” again"):
            kernel.run(cell)


def test_a_new_runtime_answers_from_the_zip_without_training(answering, kernel, tmp_path):
    kernel.run_all(answering)
    earlier = read_answers(tmp_path)
    shutil.move(tmp_path / "out/adapter.zip", tmp_path / "kept.zip")
    shutil.rmtree(tmp_path / "out")
    kernel.execute("%reset -f")
    names = list(kernel.cells)
    kernel.run_all(until="measure")
    use = names[names.index("load") :]
    with pytest.raises(CellError, match=r"upload your results\.zip or adapter\.zip"):
        kernel.run("load")
    shutil.move(tmp_path / "kept.zip", tmp_path / "adapter.zip")
    for name in use:
        kernel.run(name)
    assert read_answers(tmp_path) == earlier
    assert not (tmp_path / "out/adapter").exists()

    kernel.execute(
        "seen, plain = [], answer.reply\nanswer.reply = lambda messages: seen.append(messages) or plain(messages)"
    )
    first = kernel.value("chat('Hello')")
    kernel.execute("chat('And then?')")
    assert [turn["content"] for turn in kernel.value("seen[-1]")] == ["Hello", first, "And then?"]
    kernel.run("checks")  # The folder is still known as this notebook's.


def test_run_trains_on_this_machine_and_ends_with_the_verdict(hub_environment, report, at_home, tmp_path):
    model = make_tiny_encoder(tmp_path / "model", "bert", "mean")
    data = write_rows(tmp_path / "rows.jsonl", things(60))
    words = ["method=classify", f"model.id={model}", f"data.source={data}", "data.response_column=colour"]
    command = [
        sys.executable,
        "-m",
        "notebook_builder",
        "run",
        *words,
        "training.max_steps=4",
        "output.output_dir=out",
    ]
    (tmp_path / "sitecustomize.py").write_text(
        "import sys; sys.modules.update(IPython=None, matplotlib=None)"
    )
    environment = os.environ | hub_environment | {"PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path}"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"{report()['verdict']['text']}\n\nTry it with: lora-notebook demo out\n")
    assert at_home("answer('a red box')") in WORDS
