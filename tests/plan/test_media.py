"""Plans for pictures and speech: which task a model gets, what is chosen for it, and what is refused."""

import json
from itertools import pairwise

import pytest

from benchmarks.trace_media import GROUPS, ratio, read_traces
from notebook_builder import Recipe, build, check
from notebook_builder.catalog.models import catalog_config, catalog_media_models
from notebook_builder.catalog.whisper import ENGLISH_VOCABULARY
from notebook_builder.data import selection
from notebook_builder.plan.waiting import whole_minutes
from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL
from tests.support.samples import pairs, recipe_of, write_rows
from tests.support.tiny_media import as_csv, clip, colour_folders, picture, tones, write_zip

pytestmark = pytest.mark.usefixtures("offline")
GEMMA, SMOL = "google/gemma-3-4b-it", "HuggingFaceTB/SmolVLM-500M-Instruct"


@pytest.fixture
def plan(tmp_path):
    paths = (tmp_path / f"{number}.zip" for number in range(100))

    def make(model, files, changes=()):
        source = write_zip(next(paths), files) if files else write_rows(tmp_path / "rows.jsonl", pairs(30))
        return check(recipe_of({"model.id": model, "data.source": source}, dict(changes)))

    return make


def captioned(size, each=1):
    names = json.dumps(["a.jpg"] * each)
    return {
        "a.jpg": picture(size=size, format="JPEG"),
        "metadata.csv": as_csv(("file_names", "text"), (names, "A total.")),
    }


def test_the_model_decides_and_where_it_takes_both_the_data_does(plan):
    assert [plan(GEMMA, files).task.name for files in (None, colour_folders())] == ["sft", "images"]
    assert plan("openai/whisper-small", tones()).task.name == "speech"
    assert plan("ada/whisper-private", tones()).task.name == "speech"


@pytest.mark.parametrize(
    ("model", "files", "changes", "offered"),
    [
        ("Qwen/Qwen3-8B", colour_folders(), {}, VISION_MODEL),
        ("Qwen/Qwen3-8B", tones(), {}, SPEECH_MODEL),
        (SPEECH_MODEL, colour_folders(), {}, VISION_MODEL),
        (VISION_MODEL, tones(), {}, SPEECH_MODEL),
        (VISION_MODEL, None, {}, "Qwen/Qwen3-8B"),
        ("Qwen/Qwen3-1.7B", colour_folders(), {"method": "classify"}, "facebook/dinov2-base"),
        (GEMMA, colour_folders(), {"method": "dpo"}, GEMMA),
    ],
    ids=range(7),
)
def test_a_model_that_cannot_take_the_data_is_told_one_that_can(plan, model, files, changes, offered):
    refused = plan(model, files, changes)
    [error] = refused.errors
    assert error.code == "wrong_model_for_data" and offered in error.message
    assert not check(refused.recipe.override(error.fixes[0].changes)).errors


@pytest.mark.parametrize(
    ("model", "files", "resolution", "reason"),
    [
        (VISION_MODEL, captioned((300, 400)), 384, "nine images in ten"),
        (VISION_MODEL, captioned((1500, 2000)), 1024, "read print"),
        (VISION_MODEL, captioned((1500, 2000), each=6), 576, "too many tokens"),
        (VISION_MODEL, colour_folders(6, (900, 900)), 512, "labels"),
        (SMOL, captioned((300, 400)), 448, "not split"),
        (SMOL, captioned((1500, 2000)), 1024, "up to 4 squares"),
    ],
    ids=range(6),
)
def test_the_resolution_follows_the_pictures_and_the_answers(plan, model, files, resolution, reason):
    choice = plan(model, files).choices["media.resolution"]
    assert choice.value == resolution and reason in choice.reason


def test_pictures_and_a_trained_tower_cost_memory_and_time(plan):
    fixed = {
        "training.per_device_train_batch_size": 1,
        "training.activation_checkpointing": False,
        "training.max_steps": 500,
    }
    ways = [(256, "language"), (1024, "language"), (1024, "tower")]
    plans = [
        plan(VISION_MODEL, captioned((1500, 2000)), fixed | {"media.resolution": size, "media.train": part})
        for size, part in ways
    ]
    for small, large in pairwise(plans):
        assert large.memory.peak_gib > small.memory.peak_gib + 1 and whole_minutes(large) > whole_minutes(
            small
        )


@pytest.mark.parametrize("model", catalog_media_models(), ids=lambda model: model.id)
def test_each_fits_a_t4_with_only_the_files_given(plan, model):
    made = plan(
        model.id,
        captioned((1500, 2000)) if model.vision else colour_folders() if model.image_encoder else tones(),
    )
    assert not made.errors and made.memory.fits and made.recipe.optimizer.learning_rate == "auto"


def test_the_estimate_is_within_15_percent_of_each_trace():
    traces = read_traces()
    assert [(group, case) for group, case, _ in traces] == [
        (name, case) for name in GROUPS for case in GROUPS[name]
    ]
    assert [case for _, case, gib in traces if not 0.85 <= ratio(case, gib) <= 1.15] == []


@pytest.mark.parametrize(
    ("given", "code"), [("auto", "auto"), ("French", "fr"), ("pt-BR", "pt"), ("EN", "en")]
)
def test_the_language_is_named_or_left_to_whisper(plan, given, code):
    files = {"a.wav": clip(), "a.txt": "Die Pumpe wird jeden Morgen geölt und danach geprüft."}
    assert plan(SPEECH_MODEL, files, {"media.language": given}).data.media.language == code


@pytest.mark.parametrize(("text", "warned"), [("Metformin 500 mg, ramipril 5 mg", False), ("Geölt.", True)])
def test_an_english_model_is_doubted_only_for_foreign_letters(plan, tmp_path, text, warned):
    (folder := tmp_path / "whisper.en").mkdir()
    config = {**catalog_config("openai/whisper-tiny"), "vocab_size": ENGLISH_VOCABULARY}
    (folder / "config.json").write_text(json.dumps(config))
    problems = plan(str(folder), {"a.wav": clip(), "a.txt": text}).problems
    assert any(problem.code == "model_lacks_language" for problem in problems) == warned


def test_the_speech_goal_leaves_room_on_a_t4():
    memory = check(Recipe.loads("", ["goal=speech"])).memory
    assert memory.peak_gib < 0.9 * memory.capacity_gib


def test_qwen_2_5s_tower_is_counted_in_float32_on_a_t4(plan):
    t4, l4 = (
        plan(
            "Qwen/Qwen2.5-VL-7B-Instruct",
            colour_folders(),
            {"hardware.gpu": gpu, "quantization.mode": "4bit"},
        )
        for gpu in ("T4", "L4")
    )
    assert t4.memory.parts["Weights"] - l4.memory.parts["Weights"] == pytest.approx(1.26, abs=0.01)


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (SPEECH_MODEL, {"media.language": "Klingon"}),
        (SPEECH_MODEL, {"data.system_prompt": "Listen."}),
        (SPEECH_MODEL, {"output.ollama": True}),
        (VISION_MODEL, {"data.train_on": "everything"}),
        (VISION_MODEL, {"training.packing": True}),
        (VISION_MODEL, {"model.chat_template": "chatml"}),
        (VISION_MODEL, {"media.train": "tower", "lora.top_layers": 2}),
    ],
    ids=range(7),
)
def test_what_cannot_work_is_refused_with_a_fix(plan, model, changes):
    refused = plan(model, tones() if model == SPEECH_MODEL else colour_folders(), changes)
    [error] = refused.errors
    assert error.key == next(iter(changes))
    assert not check(refused.recipe.override(error.fixes[0].changes)).errors


@pytest.mark.parametrize(
    ("model", "files"), [(VISION_MODEL, colour_folders()), (SPEECH_MODEL, tones())], ids=range(2)
)
def test_large_media_is_the_second_download_which_can_be_the_data_again(
    plan, tmp_path, monkeypatch, model, files
):
    monkeypatch.setattr(selection, "EMBED_BYTES", 1000)
    new = write_zip(
        tmp_path / "new.zip", dict(list(files.items())[:2]) | {"cut" + next(iter(files))[-4:]: b"x"}
    )
    first = build(plan(model, files, {"predict.source": new}).recipe)
    notebook, second = first.save(tmp_path / "run.ipynb")
    assert "PACKED_ROWS" not in notebook.read_text()
    again = check(first.plan.recipe.override({"data.source": str(second), "predict.source": str(second)}))
    assert (
        not again.errors and again.data.selection.packed.checksum == first.plan.data.selection.packed.checksum
    )
