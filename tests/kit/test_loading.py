"""What lora_kit.load and `lora-notebook predict` say to bad input, and that they lose and run nothing."""

import csv
import json
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pytest

import lora_kit
from lora_kit.infer import answer_file
from lora_kit.infer.loading import config_changes
from lora_kit.infer.sources import open_adapter
from notebook_builder import local
from notebook_builder.cli import main
from tests.release.test_version_2_adapters import FOLDER
from tests.support.hub import StandInHub
from tests.support.samples import ROOT
from tests.support.tiny_encoders import make_tiny_encoder
from tests.support.tiny_models import fix_weights

pytestmark = pytest.mark.model

ROWS = "id,Text\n007,a small green box\n8,\n9,=a large red ball\n"
WEIGHTS = Path("out/adapter/adapter_model.safetensors")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    base = fix_weights(make_tiny_encoder(tmp_path_factory.mktemp("base"), "bert", "mean"))
    with StandInHub() as hub:
        hub.add_model("test/classifier", base)
        hub.add_model("test/gated", base, gated=True)
        hub.add_model("test/other", make_tiny_encoder(tmp_path_factory.mktemp("other"), "distilbert"))
        yield hub


@pytest.fixture(autouse=True)
def output_folder(hub, tmp_path, monkeypatch):
    """Of a classifier that was trained on the column text, in the working folder beside new.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        lora_kit, "prepare_runtime", lambda *_, **__: None, raising=False
    )  # It sets variables.
    hub.connect(monkeypatch, tmp_path / "cache")
    zipfile.ZipFile(FOLDER / "classifier.zip").extractall("out/adapter")
    adapter, config = open_adapter(
        "out", columns=("from_labelled_text", {"prompt": "text", "response": "colour"})
    )
    config.save(adapter)
    Path("new.csv").write_text(ROWS)


def read_csv(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def change_json(name, **changes):
    file = Path("out/adapter", name)
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_a_file_is_answered_into_csv_or_a_workbook_from_a_folder_or_a_zip():
    wanted = lora_kit.load("out")(["a small green box", "=a large red ball"])
    assert main(["predict", "out", "new.csv", "-o", "a.csv"]) == 0
    rows = [(row["id"], row["Text"], row["answer"]) for row in read_csv("a.csv")]
    assert rows == [
        ("007", "a small green box", wanted[0]),
        ("8", "", ""),
        ("9", "'=a large red ball", wanted[1]),
    ]
    Path("other.csv").write_text(ROWS.replace("Text", "body"))
    shutil.make_archive("results", "zip", "out")
    assert main(["predict", "results.zip", "other.csv", "--column", "body", "-o", "a [1].xlsx"]) == 0
    sheet = openpyxl.load_workbook("a [1].xlsx").active
    assert [cell.value for cell in sheet["C"]] == ["answer", wanted[0], None, wanted[1]]
    assert (sheet["A2"].value, sheet["B4"].data_type) == ("007", "s")
    assert not list(Path().glob(".*"))


def test_an_interrupted_file_leaves_no_output_and_is_taken_up(monkeypatch, capsys):
    monkeypatch.setattr(answer_file, "BATCH_ROWS", 1)
    plain = lora_kit.Predictor.ask

    def ask(self, rows):
        if "ball" in str(rows):
            raise KeyboardInterrupt
        return plain(self, rows)

    with monkeypatch.context() as patch:
        patch.setattr(lora_kit.Predictor, "ask", ask)
        assert main(["predict", "out", "new.csv", "-o", "a.csv"]) == 130
    assert not Path("a.csv").exists()
    assert main(["predict", "out", "new.csv", "-o", "a.csv"]) == 0
    assert "2 of 3 rows were answered earlier" in capsys.readouterr().out
    assert [bool(row["answer"]) for row in read_csv("a.csv")] == [True, False, True]


def flip_a_byte():
    content = bytearray(WEIGHTS.read_bytes())
    content[-9] ^= 1
    WEIGHTS.write_bytes(content)


def cut_unsealed_weights():
    Path("out/adapter/progress.json").unlink()
    WEIGHTS.write_bytes(WEIGHTS.read_bytes()[:2000])


def zip_of_notes():
    with zipfile.ZipFile("notes.zip", "w") as archive:
        archive.writestr("notes.txt", "Hello")


@pytest.mark.parametrize(
    ("prepare", "words", "cause"),
    [
        (zip_of_notes, "notes.zip new.csv", "holds no adapter_config.json"),
        (lambda: Path("cut.zip").write_bytes(b"PK"), "cut.zip new.csv", "cut short, damaged or no zip"),
        (None, "gone.zip new.csv", "There is no file or folder"),
        (None, "new.csv new.csv", "is no zip file"),
        (None, "ada/gone new.csv", "does not exist"),
        (flip_a_byte, "out new.csv", "is not as it was saved"),
        (cut_unsealed_weights, "out new.csv", "is damaged"),
        (Path("out/adapter/tokenizer.json").unlink, "out new.csv", "lacks tokenizer.json"),
        (lambda: Path("out/adapter/head.json").write_text("{"), "out new.csv", "is damaged"),
        (lambda: change_json("predictor_config.json", new=1), "out new.csv", "a later release"),
        (lambda: change_json("predictor_config.json", predictor="launch"), "out new.csv", "does not exist"),
        (None, "out new.csv --base-model test/gone", "test/gone is neither a folder here nor at"),
        (None, "out new.csv --base-model test/gated", "test/gated is gated"),
        (None, "out new.csv --base-model test/other", "does not fit its base model"),
        (None, "out gone.csv", "There is no file"),
        (lambda: Path("b.csv").write_text("id,body\n1,a\n"), "out b.csv", "It lacks 'text'"),
        (None, "out new.csv -o ./new.csv", "would change new.csv"),
        (lambda: Path("same.csv").hardlink_to("new.csv"), "out new.csv -o same.csv", "would change new.csv"),
        (None, "out new.csv -o a.json", "ends in .csv or .xlsx"),
        (None, "out new.csv -o gone/a.csv", "there is no folder gone"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(prepare, words, cause, capsys):
    if prepare:
        prepare()
    before = {*Path().iterdir(), Path("cache")}
    assert main(["predict", "-o", "a.csv", *words.split()]) == 1
    assert cause in capsys.readouterr().err
    assert {*Path().iterdir(), Path("cache")} == before and Path("new.csv").read_text() == ROWS


def test_no_entry_of_a_zip_leaves_its_folder(tmp_path):
    with zipfile.ZipFile("run.zip", "w") as archive:
        for file in Path("out/adapter").iterdir():
            archive.write(file, f"../../adapter/{file.name}")
        archive.writestr("../stray.txt", "Hello")
    adapter, _ = open_adapter("run.zip")
    assert adapter.is_relative_to(tmp_path / "cache")
    assert not list(tmp_path.parent.glob("adapter")) and not list(tmp_path.parent.glob("**/stray.txt"))


def test_code_beside_an_adapter_is_not_run():
    Path("out/adapter/own.py").write_text("open('ran', 'w').close()")
    change_json("tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Own", "own.Own"]})
    assert lora_kit.load("out")("a red box") and not Path("ran").exists()
    changes = {
        "dropout": 0.5,
        "trust_remote_code": True,
        "text_config": {"_attn_implementation": "a/b", "size": 2},
    }
    stored = {"dropout": 0, "text_config": {"size": 1, "_attn_implementation": None}}
    assert config_changes(changes, stored) == {"dropout": 0.5, "text_config": {"size": 2}}


def test_what_is_no_text_is_refused():
    with pytest.raises(TypeError, match="nan is not a text"):
        lora_kit.load("out")(["a box", float("nan")])


def test_a_space_holds_the_model_and_no_rows(capsys):
    Path("out/predictions.csv").write_text("my rows")
    Path("out/adapter/notes.txt").write_text("my rows")
    assert main(["demo", "out", "--space", "space"]) == 0
    assert {path.name for path in Path("space").iterdir()} == {
        *("README.md", "adapter", "app.py", "lora_kit", "requirements.txt")
    }
    assert not any(b"my rows" in path.read_bytes() for path in Path("space").rglob("*.*"))
    assert lora_kit.load("space")("a red box", details=True) == lora_kit.load("out")(
        "a red box", details=True
    )
    assert main(["demo", "out", "--space", "space"]) == 1
    assert "exists already" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["run", "predict out new.csv -o a.csv", "demo out"])
def test_without_the_extra_each_command_names_it(words, monkeypatch, capsys):
    monkeypatch.setattr(local, "find_spec", lambda name: name != "torch")
    assert main(words.split()) == 1
    assert f"-m pip install '{ROOT}[run]'" in capsys.readouterr().err


def test_saved_changes_to_the_base_models_config_are_made_again():
    change_json("predictor_config.json", model_kwargs={"layer_norm_eps": 0.5}, eager_attention=True)
    config = lora_kit.load("out").model.config
    assert (config.layer_norm_eps, config._attn_implementation) == (0.5, "eager")
