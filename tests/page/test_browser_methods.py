"""Methods, rewards, consent and several GPUs, as a person meets them."""

import ast
import io
import json
import zipfile
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from notebook_builder import Recipe
from tests.page.visitor import recipe_in, rows_in

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
CODE = "def reward(completions, **columns):  # <b>\u202e\n    return [0.125] * len(completions)"
STRANGERS = {
    "method": "grpo",
    "rewards.use": ["length", "custom"],
    "rewards.code": CODE,
    "extra": {"data_seed": 7},
}


def test_the_page_shows_the_options_that_the_server_names(visit, page):
    visitor = visit()
    visitor.click("Expert", "radio")
    visitor.choose("method", "grpo")
    shown = (
        "(all) => all.filter((o) => getComputedStyle(o).display != 'none').map((o) => o.id.replace('-', '.'))"
    )
    in_view = visitor.page.locator(".option").evaluate_all(shown)
    assert set(in_view) == set(page.set({"method": "grpo"}).answer["views"])
    expect(visitor.page.locator("#group-generation")).to_be_visible()
    expect(visitor.page.locator("#group-preference")).to_be_hidden()
    expect(visitor.box("data.source")).to_have_value(Recipe(method="grpo").data.source)


def test_the_rewards_are_tried_on_a_sample_answer(visit):
    visitor = visit(width=375)
    page, scores = visitor.page, visitor.page.locator("#trial-scores td")
    expect(page.locator("#trial")).to_be_hidden()
    visitor.click("Maths reasoning", "radio")
    expect(page.locator("#trial-right")).to_have_value("0 + 2 = 2\n#### 2")
    page.locator("#trial-answer").fill("It is 3.00")
    expect(scores).to_have_text(["0"])
    visitor.click("Next row")
    expect(scores).to_have_text(["1"])
    visitor.choose("rewards.use", "regex")
    visitor.box("rewards.pattern").fill("(<b>")
    expect(page.locator("#trial-scores")).to_contain_text("not a regular expression")
    visitor.box("rewards.pattern").fill(r"^It is \d")
    visitor.box("rewards.regex_weight").fill("0.5")
    visitor.choose("rewards.use", "custom")
    expect(scores).to_have_text(["1", "1 × 0.5", "only in the notebook", "1.5"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_code_from_a_link_reaches_no_notebook_until_it_is_accepted(visit, address):
    visitor = visit(f"{address}#recipe={quote(json.dumps(STRANGERS))}")
    page, downloads = visitor.page, []
    page.on("download", lambda download: downloads.append(download))
    assert CODE.replace("\u202e", "⟨U+202E⟩") in visitor.text("dialog") and "data_seed: 7" in visitor.text(
        "dialog"
    )
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    page.reload()
    visitor.click("Close")
    for button in ("Download notebook", "Download the script", "Download the bundle", "Review"):
        visitor.click(button)
        expect(page.locator("#dialog")).to_be_visible()
        visitor.click("Accept" if button == "Review" else "Close")
    assert downloads == []
    as_it_was = Recipe().override(STRANGERS | {"model.enable_thinking": False, "output.merge": False})
    assert recipe_in(visitor.download()) == as_it_was.to_dict()


def test_code_from_a_file_can_be_declined(visit, tmp_path):
    Recipe().override(STRANGERS).save(tmp_path / "theirs.yaml")
    visitor = visit()
    visitor.choose_file("Open a recipe", tmp_path / "theirs.yaml")
    visitor.click("Decline")
    assert recipe_in(visitor.download()) == Recipe(method="grpo", rewards={"use": ["length"]}).to_dict()


def test_the_script_the_bundle_and_several_gpus(visit, tmp_path):
    visitor = visit()
    visitor.click("Classifier", "radio")
    visitor.click("Expert", "radio")
    visitor.choose("method", "sft")  # FSDP is not offered for a head.
    script = visitor.download("Download the script")
    assert f"python {visitor.file_name}" in script.decode() and ast.parse(script).body
    assert f"python {visitor.file_name}" in visitor.text("steps")
    (tmp_path / "earlier.py").write_bytes(script)

    visitor.unfold("hardware")
    expect(visitor.option("hardware.strategy")).to_be_hidden()
    visitor.box("hardware.gpu").fill("2xT4")
    expect(visitor.page.locator("#steps")).to_contain_text("Kaggle")
    assert "on each of 2 GPUs" in visitor.text("verdict")
    assert "colab" not in json.loads(visitor.download())["metadata"]

    for key, text in (("gpu", "H100"), ("num_gpus", "4"), ("num_nodes", "2")):
        visitor.box(f"hardware.{key}").fill(text)
    visitor.choose("hardware.strategy", "fsdp")
    visitor.click("Notebook", "tab")
    expect(visitor.page.locator("#cells")).to_contain_text("accelerate")
    bundle = zipfile.ZipFile(io.BytesIO(visitor.download("Download bundle")))
    assert visitor.file_name.endswith("tickets.zip") and "train.py" in bundle.namelist()
    assert b"num_processes: 8" in bundle.read("accelerate.yaml")
    assert Recipe.loads(bundle.read("recipe.yaml").decode()).sharded

    visitor.choose_file("Open a recipe", tmp_path / "earlier.py")
    assert len(rows_in(visitor.download())["train"]) == 80
