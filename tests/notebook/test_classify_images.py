"""Image classifiers, executed on tiny random encoders."""

import re

import pytest

from notebook_builder import check
from tests.notebook.test_media import read_csv, run
from tests.support.samples import WORDS
from tests.support.tiny_media import as_csv, colour_folders, make_tiny_image_encoder, picture, write_zip

pytestmark = pytest.mark.model


@pytest.fixture
def classifier(short_run, tmp_path):
    def make(family, files, changes=()):
        usual = {"method": "classify", "model.id": str(make_tiny_image_encoder(tmp_path / "model", family))}
        usual |= {"data.source": write_zip(tmp_path / "data.zip", files), "media.resolution": 64}
        return short_run(usual | {"output.merge": True, "training.max_steps": 12} | dict(changes))

    return make


def test_it_learns_labels_and_answers_alike_in_the_notebook_the_card_and_a_pipeline(
    classifier, kernel, report, adapter, assert_same_at_home, tmp_path
):
    files = colour_folders(150)
    files |= {
        f"{WORDS[(n + 1 + n // 3 % 2) % 3]}/wrong-{WORDS[n % 3]}-{n}.png": picture(WORDS[n % 3], seed=900 + n)
        for n in range(12)
    }
    new = {"a.jpg": picture("blue", format="JPEG"), "b.png": b"broken", "c.png": picture("red", seed=999)}
    recipe = classifier("dinov2", files, {"predict.source": write_zip(tmp_path / "new.zip", new)})
    shown = run(kernel, recipe, tmp_path)
    assert set(report()["baselines"]) == {"commonest", "probe"} and report()["tokens_per_second"] > 0
    assert (
        re.search(r"/wrong-(\w+)-\d+\.png' is \w+, and seems to be \1", shown)
        and "set aside for validation" in shown
    )
    for row in read_csv(tmp_path / "out/predictions.csv"):
        assert row["answer"] == re.findall("|".join(WORDS), row["prompt"])[-1]
    assert [row["answer"] for row in read_csv(tmp_path / "out/answers.csv")] == ["blue", "", "red"]
    assert sum(weight.numel() for weight in adapter().values()) == check(recipe).trainable_parameters
    assert kernel.value("task.tokens") == check(recipe).workload.lengths[0] == 17

    (tmp_path / "picture.jpg").write_bytes(picture("green", (300, 90), format="JPEG"))
    label, _, confidence = kernel.value("tuple(answer('picture.jpg', details=True))")
    kernel.execute("from transformers import pipeline")
    best = kernel.value("pipeline('image-classification', 'out/merged')('picture.jpg')[0]")
    assert best == {"label": "green", "score": pytest.approx(confidence, abs=1e-4)} and label == "green"
    assert_same_at_home([str(tmp_path / "picture.jpg")], tmp_path / "new.zip")


@pytest.mark.parametrize(
    ("family", "problem_type", "answer", "changes"),
    [
        ("vit", "regression", lambda n: 10.5 * (n % 3), {"quantization.mode": "4bit", "lora.top_layers": 1}),
        (
            "dinov2_with_registers",
            "multi_label_classification",
            lambda n: ("red; green", "green", "blue; red")[n % 3],
            {
                "training.activation_checkpointing": True,
                "training.mixed_precision": "fp16",
                "data.read_in_notebook": True,
            },
        ),
    ],
)
def test_it_learns_numbers_and_several_labels(
    classifier, kernel, report, adapter, tmp_path, family, problem_type, answer, changes
):
    files = {f"{n}.png": picture(WORDS[n % 3], seed=n) for n in range(30)}
    files["metadata.csv"] = as_csv(("file_name", "label"), *((f"{n}.png", answer(n)) for n in range(30)))
    shown = run(kernel, classifier(family, files, changes), tmp_path)
    assert report()["problem_type"] == problem_type
    assert report()["after"]["loss"] < 0.8 * report()["before"]["loss"]
    assert any(weight.any() for name, weight in adapter().items() if "lora_B" in name)
    assert "clearly worse" not in shown
