"""Notebooks that train on pictures and on speech, run whole with tiny random models."""

import csv
import json
import re

import pytest

from notebook_builder import build, check
from tests.support.kernel import Kernel
from tests.support.samples import WORDS
from tests.support.tiny_media import (
    PREPROCESSORS,
    as_csv,
    clip,
    colour_folders,
    make_tiny_image_encoder,
    picture,
    tones,
    write_zip,
)

pytestmark = pytest.mark.model


@pytest.fixture
def media_run(short_run, tiny_media, tmp_path):
    def make(family, changes=(), files=None):
        files = files or (tones() if family == "whisper" else colour_folders())
        usual = {"model.id": tiny_media(family), "data.source": write_zip(tmp_path / "data.zip", files)}
        return short_run(usual | ({} if family == "whisper" else {"media.resolution": 64}) | dict(changes))

    return make


def run(kernel, recipe, tmp_path, **options):
    return kernel.run_all(build(recipe).save(tmp_path / "notebook.ipynb")[0], **options)


def read_csv(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_preview_is_trained(recipe, kernel):
    data = check(recipe).data
    shown = [[each["input_ids"], each["labels"]] for row in data.selection.rows for each in data.encoder(row)]
    trained = kernel.value(
        "[[row['input_ids'], row['labels']] for row in [*trainer.train_dataset, *trainer.eval_dataset]]"
    )
    assert sorted(trained) == sorted(shown)


def merged_and_adapted_loss(shown):
    return map(float, re.search(r"loss: ([\d.]+) merged, ([\d.]+) with the adapter", shown).groups())


@pytest.mark.parametrize(
    ("family", "part"), zip(PREPROCESSORS, ["tower", "language", "projector"] * 2 + ["tower"], strict=True)
)
def test_each_family_trains_in_4_bits_and_merges(media_run, kernel, report, adapter, tmp_path, family, part):
    recipe = media_run(
        family,
        {"media.train": part, "output.merge": True, "training.max_steps": 2, "training.warmup_steps": 0},
    )
    kernel.load(build(recipe).save(tmp_path / "notebook.ipynb")[0])
    kernel.cells["save"] += (
        "\nquantized = [name for name, each in model.named_modules() if type(each).__name__ == 'Linear4bit']"
    )
    kernel.run_all(until="save")
    assert_preview_is_trained(recipe, kernel)
    assert kernel.value("quantized") and all(
        re.search("(language|text)_model", name) for name in kernel.value("quantized")
    )
    shown = "".join(map(kernel.run, list(kernel.cells)[list(kernel.cells).index("save") + 1 :]))
    assert report()["after"]["loss"] < report()["before"]["loss"]
    merged, adapted = merged_and_adapted_loss(shown)
    assert merged == pytest.approx(adapted, abs=0.03) and merged < report()["before"]["loss"] - 0.03
    weights = adapter()
    assert sum(weight.numel() for weight in weights.values()) == check(recipe).trainable_parameters
    moved = " ".join(name for name, weight in weights.items() if "lora_A" not in name and weight.any())
    assert bool(re.search(r"vision_model|vision_tower|visual\.blocks", moved)) == (part == "tower")
    assert bool(re.search("connector|projector|embed_vision|merger", moved)) == (part != "language")


def test_it_learns_from_the_pictures_answers_new_ones_and_its_card_runs(
    media_run, kernel, report, assert_same_at_home, tmp_path
):
    new = {"a.jpg": picture("blue", format="JPEG"), "b.png": b"broken", "c.png": picture("red", seed=99)}
    changes = {
        "training.max_steps": 40,
        "quantization.mode": "none",
        "predict.source": write_zip(tmp_path / "new.zip", new),
    }
    run(kernel, media_run("smolvlm", changes, colour_folders(60)), tmp_path)
    assert report()["after"]["accuracy"] == 1 and set(report()["baselines"]) == {"commonest", "prompted"}
    answers = read_csv(tmp_path / "out/answers.csv")
    assert [(row["file_name"], row["answer"]) for row in answers] == [
        ("a.jpg", "blue"),
        ("b.png", ""),
        ("c.png", "red"),
    ]
    assert "broken" in answers[1]["note"]
    assert all(
        row["prompt"].startswith(f"[{row['expected']}/") for row in read_csv(tmp_path / "out/predictions.csv")
    )
    (tmp_path / "picture.jpg").write_bytes(picture("green", format="JPEG"))
    assert kernel.value("answer('picture.jpg')") == "green"
    assert_same_at_home([str(tmp_path / "picture.jpg")] * 2, tmp_path / "new.zip")
    kernel.execute("from transformers import AutoProcessor\nfrom PIL import Image")
    processed = "AutoProcessor.from_pretrained('out/adapter').image_processor(Image.open('picture.jpg'))"
    assert kernel.value(f"len({processed}.pixel_values[0])") == 1  # Unsplit, as in training.
    # The stand-in Hub lacks the baseline's encoder, so the run went without it.
    encoder = str(make_tiny_image_encoder(tmp_path / "encoder", "dinov2"))
    kernel.execute(
        "from unittest.mock import patch\n"
        f"with patch('lora_kit.evaluate.image_probe.IMAGE_CLASSIFIER', {encoder!r}), torch.no_grad():\n"
        "    probe = task.baselines(model)['image_probe']"
    )
    assert kernel.value("probe.mean('accuracy')") == 1


def test_chats_with_several_pictures_from_a_private_file_resume(media_run, kernel, report, adapter, tmp_path):
    def row(n):
        parts = [
            {"type": "image", "image": f"{n}.png"},
            {"type": "text", "text": "And"},
            {"type": "image", "image": "0.png"},
        ]
        turns = [
            parts[: 1 + 2 * (n % 2)] if n % 5 else "No picture.",
            f"It is {n}.",
            "Sure?",
            f"Yes, {n} it is.",
        ]
        return {
            "messages": [
                {"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(turns)
            ]
        }

    files = {f"{n}.png": picture(WORDS[n % 3], (30 + n, 50), seed=n) for n in range(22)}
    files["metadata.jsonl"] = "\n".join(json.dumps(row(n)) for n in range(23))
    changes = {
        "data.read_in_notebook": True,
        "data.media_column": "messages",
        "training.activation_checkpointing": True,
    }
    changes |= {"training.max_steps": 3, "media.train": "tower", "predict.source": "new.zip"}
    new = as_csv(("id", "file_name", "prompt"), ("007", "a.png", "And"), ("8", "b.png", "x", "one too many"))
    write_zip(tmp_path / "new.zip", {"metadata.csv": new, "a.png": picture("red"), "b.png": picture("blue")})
    shown = run(kernel, media_run("gemma4", changes | {"output.output_dir": "whole"}, files), tmp_path)
    assert "'22.png' is missing" in shown and kernel.value("'PACKED_ROWS' not in globals()")
    answers = read_csv(tmp_path / "whole/answers.csv")
    assert [(row["id"], "Not answered" in row["note"]) for row in answers] == [("007", False), ("8", True)]
    run(
        kernel,
        media_run("gemma4", changes | {"training.time_limit_minutes": 1e-6}, files),
        tmp_path,
        until="train",
    )
    kernel.edit("settings", "1e-06", "60")
    kernel.run_all(until="evaluate")
    assert report()["resumed_from_step"] == 1
    assert all(weight.allclose(adapter("whole")[name], atol=1e-6) for name, weight in adapter().items())


def test_whisper_detects_the_language_trains_in_4_bits_and_works_merged_in_a_pipeline(
    media_run, kernel, report, assert_same_at_home, tmp_path
):
    new = write_zip(
        tmp_path / "new.zip",
        {"a.flac": clip(rate=44_100, channels=2, format="FLAC"), "b.wav": clip(seconds=31)},
    )
    # A random model is slow to learn a longer transcript.
    short = as_csv(("file_name", "transcription"), *((f"{n}.wav", "one is") for n in range(24)))
    recipe = media_run(
        "whisper",
        {
            "output.merge": True,
            "predict.source": new,
            "training.max_steps": 40,
            "training.per_device_train_batch_size": 2,
            "training.gradient_accumulation_steps": 1,
            "optimizer.learning_rate": 1e-2,
        },
        tones() | {"metadata.csv": short},
    )
    run(kernel, recipe, tmp_path, until="save")
    # The transcripts are English, and the model hears German.
    assert_preview_is_trained(recipe.override({"media.language": "de"}), kernel)
    shown = "".join(map(kernel.run, list(kernel.cells)[list(kernel.cells).index("save") + 1 :]))
    for saved in ("adapter", "merged"):
        assert (
            json.loads((tmp_path / "out" / saved / "generation_config.json").read_text())["language"] == "de"
        )
    assert kernel.value("model.generation_config.language") == "de"
    assert re.search(r"language\W+de\b", (tmp_path / "out/README.md").read_text())
    assert report()["after"]["wer"] <= 0.2 < report()["before"]["wer"] and report()["verdict"]["text"]
    merged, adapted = merged_and_adapted_loss(shown)
    assert merged == pytest.approx(adapted, abs=0.05)
    answers = read_csv(tmp_path / "out/answers.csv")
    assert answers[0]["answer"].endswith("one is") and "31.0 seconds" in answers[1]["note"]
    kernel.execute("from transformers import pipeline\nfrom lora_kit.media.audio import open_audio")
    kernel.execute("sound = open_audio(media.files[clip['key']])")
    assert kernel.value("pipeline('automatic-speech-recognition', 'out/merged')(sound)['text']").endswith(
        "one is"
    )
    assert_same_at_home(file=new)


def as_hub_table(column, kind, files, answers, names=None):
    import pyarrow

    answer = {"names": names, "_type": "ClassLabel"} if names else {"dtype": "string", "_type": "Value"}
    features = {column: {"_type": kind}, "label" if names else "sentence": answer}
    cells = [{"bytes": content, "path": name} for name, content in files.items()]
    table = pyarrow.table(dict(zip(features, (cells, answers), strict=True)))
    return table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})


@pytest.mark.parametrize("family", ["qwen3_vl", "whisper"])
def test_a_hub_data_set(media_run, kernel, hub, report, tmp_path, family):
    if family == "whisper":
        files = {f"{n}.wav": clip(300 + n) for n in range(20)}
        table = as_hub_table("audio", "Audio", files, [f"今日は{n}時に会議があります" for n in range(20)])
    else:
        table = as_hub_table("image", "Image", colour_folders(), [n % 3 for n in range(24)], WORDS)
    hub.add_dataset(f"ada/{family}", {"train": table})
    named = {"media.language": "Japanese"} if family == "whisper" else {}
    recipe = media_run(family, {"data.source": f"ada/{family}", "training.max_steps": 1} | named)
    run(kernel, recipe, tmp_path, until="evaluate")
    assert_preview_is_trained(recipe, kernel)
    if family == "whisper":
        assert (
            kernel.value("encoder.language") == "ja" and "Character error rate" in report()["verdict"]["text"]
        )
    else:
        assert {row["expected"] for row in read_csv(tmp_path / "out/predictions.csv")} <= set(WORDS)


@pytest.mark.long
@pytest.mark.parametrize("family", ["qwen3_vl", "whisper"])
def test_two_processes_train_together(media_run, hub_environment, report, tmp_path, family):
    recipe = media_run(family, {"hardware.gpu": "cpu", "hardware.num_gpus": 2, "quantization.mode": "none"})
    with Kernel(tmp_path, hub_environment) as kernel:
        run(kernel, recipe, tmp_path)
    assert report()["after"]["loss"] < report()["before"]["loss"]
