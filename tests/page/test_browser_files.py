"""From a zip of images, a zip of audio or several documents, through the page, to a notebook."""

import json
import re

import pytest

from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL
from tests.page.visitor import cell_in, recipe_in, rows_in
from tests.support.documents import FORMATS, sections
from tests.support.tiny_media import colour_folders, tones, write_zip

pytestmark = pytest.mark.browser


def test_a_zip_of_images_becomes_a_notebook_which_opens_again(visit, tmp_path):
    visitor = visit()
    visitor.click("Chat assistant", "radio")
    visitor.choose_file(
        "Upload a file", write_zip(tmp_path / "colours.zip", colour_folders() | {"red/<b>.png": b"x"})
    )
    assert "looks like data for Images" in visitor.text("problems")
    visitor.click("Use Images")
    visitor.box("model.id").click()
    visitor.click(VISION_MODEL, "option")
    assert "'red/<b>.png' is broken" in visitor.text("problems") and "24 rows" in visitor.text("data-facts")
    assert (
        visitor.page.locator("#data-row img").evaluate(
            "async (image) => (await image.decode(), image.naturalWidth)"
        )
        == 48
    )
    assert visitor.page.locator(".tokens .trained").first.inner_text() == "blue"
    assert "<|image_pad|>×" in visitor.page.locator(".tokens .context").first.inner_text()
    notebook = visitor.download()
    assert len(rows_in(notebook)["media"]) == 24 and "ImageTrainer(" in cell_in(notebook, "train")

    (tmp_path / "earlier.ipynb").write_bytes(notebook)
    other = visit()
    other.choose_file("Open a recipe", tmp_path / "earlier.ipynb")
    assert rows_in(other.download()) == rows_in(notebook)


def test_a_dropped_folder_keeps_its_labels(visit, tmp_path):
    for name, content in colour_folders(330, (8, 8)).items():  # A browser lists 100 files at a time.
        (tmp_path / "colours" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "colours" / name).write_bytes(content)
    visitor = visit()
    visitor.click("Images", "radio")
    browser = visitor.page.context.new_cdp_session(visitor.page)
    dragged = {"items": [], "files": [str(tmp_path / "colours")], "dragOperationsMask": 1}
    with visitor.page.expect_response(re.compile("page/upload")):
        for step in ("dragEnter", "dragOver", "drop"):
            browser.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 200, "data": dragged})
    visitor.page.locator("#data-facts", has_text="colours.zip").wait_for()
    assert "330 rows" in visitor.text("data-facts")
    assert {row["messages"][-1]["content"] for row in rows_in(visitor.download())["train"]} == {
        "red",
        "green",
        "blue",
    }


def test_a_zip_of_audio_becomes_a_notebook(visit, tmp_path):
    visitor = visit()
    visitor.click("Speech", "radio")
    visitor.choose_file("Upload a file", write_zip(tmp_path / "tones.zip", tones()))
    assert "24 rows" in visitor.text("data-facts")
    played = visitor.page.locator("#data-row audio").evaluate(
        "async (sound) => (await sound.play(), sound.duration)"
    )
    assert played == pytest.approx(0.3, abs=0.15)
    assert visitor.page.locator(".tokens .trained").first.inner_text() == " the red one is on"
    notebook = visitor.download()
    assert recipe_in(notebook)["model"]["id"] == SPEECH_MODEL and len(rows_in(notebook)["media"]) == 24
    assert 'LANGUAGE = "auto"' in cell_in(notebook, "settings")


def test_several_documents_are_uploaded_at_once(visit, tmp_path):
    for ending, make in (FORMATS | {"old.pdf": lambda _: b"%PDF-"}).items():
        (tmp_path / f"manual.{ending}").write_bytes(make(sections(2, seed=len(ending))))
    visitor = visit()
    visitor.click("Answer questions about my documents", "radio")
    visitor.choose_file("Upload a file", sorted(tmp_path.glob("manual.*")))
    listed = visitor.text("data-facts")
    assert "5 documents read, 1 skipped" in listed and "damaged PDF" in listed and "Passages 1 to" in listed
    notebook = visitor.download()
    assert {row["document"] for row in rows_in(notebook)["train"]} == {
        f"manual.{ending}" for ending in FORMATS
    }
    assert "of writing" in json.dumps(cell_in(notebook, "summary"))
