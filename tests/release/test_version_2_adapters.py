"""An adapter.zip of each task from the second release, with what its notebook answered. Never write them again."""

import json
from functools import partial
from pathlib import Path

import pytest

import lora_kit
from tests.support.hub import StandInHub
from tests.support.tiny_encoders import make_tiny_encoder
from tests.support.tiny_media import clip, make_tiny_vision_model, make_tiny_whisper, picture
from tests.support.tiny_models import fix_weights, make_tiny_model

pytestmark = pytest.mark.model

FOLDER = Path(__file__).with_name("version_2") / "adapters"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
QWEN = partial(make_tiny_model, family="qwen3")
THINGS, KINDS = (
    ["5: a ripe pear", "17: my old oak", "the wet hen", "a saw"],
    ["bird", "fruit", "tool", "tree"],
)
# Each with its base model, its inputs, and what that release did not store.
CASES = {
    "labels": (QWEN, THINGS, {"labels": KINDS, "system_prompt": "Name the kind."}),
    "t5": (partial(make_tiny_model, family="t5"), THINGS, {"labels": KINDS}),
    "preferences": (QWEN, ["Colour 1?"], {}),
    "reward": (QWEN, [("Colour 1?", "red"), ("Colour 1?", "No.")], {}),
    "classifier": (
        partial(make_tiny_encoder, model_type="bert", pooling="mean"),
        ["3 is a small green box", "4 is a large red ball", "blue"],
        {},
    ),
    "images": (
        partial(make_tiny_vision_model, family="smolvlm"),
        ["image.png"],
        {"labels": ["blue", "green", "red"]},
    ),
    "speech": (make_tiny_whisper, ["clip.wav"], {}),
}


@pytest.mark.parametrize("name", CASES)
def test_it_answers_as_its_notebook_did(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("image.png").write_bytes(picture("green"))
    Path("clip.wav").write_bytes(clip())
    make_base, inputs, missing = CASES[name]
    with StandInHub() as hub:
        hub.connect(monkeypatch, tmp_path / "cache")
        hub.add_model(f"test/{name}", fix_weights(make_base(tmp_path / "base")))
        answers = lora_kit.load(FOLDER / f"{name}.zip", **missing)(inputs, details=True)
    for answer, wanted in zip(answers, ANSWERS[name], strict=True):
        if isinstance(wanted, float):
            assert float(answer.text) == pytest.approx(wanted, abs=1e-4)
        elif isinstance(wanted, str):
            assert answer.text == wanted
        else:
            # Processors differ in the fourth decimal.
            assert list(answer) == [*wanted[:2], pytest.approx(wanted[2], abs=1e-3)]
