import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from notebook_builder import Recipe, build
from notebook_builder.cli import main
from tests.support.samples import ROOT, chat, pairs, write_rows
from tests.support.tiny_models import make_tiny_tokenizer

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_build_writes_what_the_python_api_builds(tmp_path, capsys):
    (tmp_path / "r.yaml").write_text("lora: {r: 4}\ntraining: {max_seq_length: 256}")
    assert main(["build", "r.yaml", "lora.lora_alpha=8", "-o", "a.ipynb", "data.seed=1"]) == 0
    assert "notice: training.max_seq_length: This is now training.max_length" in capsys.readouterr().err
    recipe = Recipe(lora={"r": 4, "lora_alpha": 8}, training={"max_length": 256}, data={"seed": 1})
    assert (tmp_path / "a.ipynb").read_bytes() == build(recipe).text.encode()


def test_a_notebook_rebuilds_to_the_same_bytes_in_another_process(tmp_path):
    assert (
        main(["build", f"data.source={write_rows(tmp_path / 'rows.jsonl', pairs(30))}", "-o", "a.ipynb"]) == 0
    )
    command = [
        sys.executable,
        "-m",
        "notebook_builder",
        "build",
        tmp_path / "a.ipynb",
        "-o",
        tmp_path / "b.ipynb",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    assert (tmp_path / "a.ipynb").read_bytes() == (tmp_path / "b.ipynb").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lora.r=0", "-o", "a.ipynb"], "error: lora.r: '0' will not do"),
        (["missing.yaml", "-o", "a.ipynb"], "Cannot read the recipe missing.yaml"),
        (["data.source=missing.csv", "-o", "a.ipynb"], "no such file"),
        (["model.attn_implementation=flash_attention_2", "-o", "a.ipynb"], "does not run on the T4"),
        (["lora.r=4", "oops", "-o", "a.ipynb"], "'oops' is not an override"),
        (["-o", "nowhere/a.ipynb"], "Cannot write nowhere/a.ipynb"),
        (["-o", "a.txt"], "ends in .ipynb"),
    ],
)
def test_bad_input_gives_a_message_and_no_file(arguments, message, tmp_path, capsys):
    assert main(["build", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_check_as_json(tmp_path, capsys):
    rows = write_rows(tmp_path / "rows.jsonl", [*pairs(30), {"prompt": "No answer", "response": ""}])
    assert main(["check", f"data.source={rows}", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["trainable_parameters"] == 43_646_976
    assert (found["data"]["rows"], found["data"]["dropped"]) == (30, 1)
    assert (
        5 < found["memory"]["allocated_gib"] < found["memory"]["peak_gib"] < found["memory"]["capacity_gib"]
    )
    assert found["memory"]["fits"] is True
    assert main(["check", "lora.r=0", "--json"]) == 1
    [problem] = json.loads(capsys.readouterr().out)["problems"]
    assert (problem["key"], problem["code"]) == ("lora.r", "invalid_value")


def test_check_shows_a_row_and_the_lengths(tmp_path, capsys):
    tiny_folder(tmp_path, "smollm2")
    rows = write_rows(tmp_path / "rows.jsonl", [chat("Hi", "Hello"), chat("Bye", "So long " * 90)])
    assert (
        main(["check", "model.id=model", f"data.source={rows}", "training.max_length=128", "--row", "1"]) == 0
    )
    shown = capsys.readouterr()
    assert "assistant\n[[Hello]][[stop: <|im_end|>]]" in shown.out
    assert "<- cut-off" in shown.out
    assert "1 lose their stop token: line 2." in shown.err


def test_every_row_that_is_left_out_is_listed(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("question,answer\na,b\n\n" + "c,\n" * 12)
    assert main(["data", "rows.csv"]) == 0
    assert "--left-out" in capsys.readouterr().err
    assert main(["data", "rows.csv", "--left-out"]) == 0
    listed = [
        "rows.csv, line 3: it is empty",
        *(f"rows.csv, line {n}: the answer is empty" for n in range(4, 16)),
    ]
    assert capsys.readouterr().out.splitlines() == listed


def tiny_folder(tmp_path, family):
    folder = make_tiny_tokenizer(tmp_path / "model", family)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": 999, **sizes}))
    return folder


def test_a_sampled_count_is_called_an_estimate_and_the_list_is_whole(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("notebook_builder.data.lengths.SAMPLE_ROWS", 100)
    rows = [chat(f"Q{n}", "A") for n in range(400)]
    for row in rows[::4]:
        row["messages"].insert(0, {"role": "user", "content": "Gemma wants turns to alternate."})
    words = [
        "check",
        f"model.id={tiny_folder(tmp_path, 'gemma3')}",
        f"data.source={write_rows('r.jsonl', rows)}",
    ]
    assert main([*words, "--left-out"]) == 0
    shown = capsys.readouterr()
    estimate = re.search(r"about (\d+) of 400 rows \(an estimate from a sample of 100", shown.err)
    assert 70 < int(estimate[1]) < 130
    assert re.findall(r"line (\d+): the chat template refuses", shown.out) == list(map(str, range(1, 401, 4)))


def test_long_conversations_are_measured_in_part_and_shown_in_short(tmp_path, capsys):
    rows = [chat(*(f"Turn {turn} of {n}. " + "word " * 20 for turn in range(200))) for n in range(2)]
    words = [
        "check",
        f"model.id={tiny_folder(tmp_path, 'qwen3')}",
        f"data.source={write_rows('r.jsonl', rows)}",
    ]
    assert main(words) == 0
    shown = capsys.readouterr().out
    assert len(shown) < 40_000 and "goes on for 92 more answers" in shown
    main([*words, "--json"])
    lengths = json.loads(capsys.readouterr().out)["data"]["lengths"]
    assert lengths["estimated"] and sum(lengths["histogram"]["counts"]) == 200


def test_advice_can_be_pasted_into_a_shell(tmp_path, capsys):
    (tmp_path / "quiz.csv").write_text("Asked's text,A,B,answer\nWhich?,x,y,B\n")
    words = ["data", "quiz.csv", "data.prompt_column=Asked's text"]
    main(words)
    advice = re.search(r"\(Try: (.*)\)", capsys.readouterr().err)[1]
    main([*words, *shlex.split(advice)])
    shown = capsys.readouterr()
    assert (json.loads(shown.out), shown.err) == (chat("Which? A: x B: y", "B"), "")


@pytest.mark.parametrize("step", ["data.source.load_rows", "data.report.select_rows"])
def test_too_little_memory_is_one_line(step, tmp_path, capsys, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(f"notebook_builder.{step}", exhausted)
    assert main(["check", f"data.source={write_rows('rows.jsonl', pairs(30))}", "--json"]) == 1
    shown = capsys.readouterr()
    [error] = [problem for problem in json.loads(shown.out)["problems"] if problem["level"] == "error"]
    assert "not enough memory" in error["message"] and shown.err.count("error:") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_line(tmp_path):
    command = [sys.executable, "-m", "notebook_builder", "data", write_rows(tmp_path / "r.jsonl", pairs(3))]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, cwd=ROOT, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: Cannot write the output: No space left on device.\n")


def test_data_prints_normalised_rows(tmp_path, capsys):
    (tmp_path / "rows.csv").write_text("a;b\né;007\n", encoding="utf-8")
    assert (
        main(["data", "rows.csv", "data.prompt_column=a", "data.response_column=b", "data.system_prompt=S"])
        == 0
    )
    assert json.loads(capsys.readouterr().out) == chat("é", "007", system="S")
    assert main(["data", "rows.csv"]) == 1
    assert capsys.readouterr().out == ""
