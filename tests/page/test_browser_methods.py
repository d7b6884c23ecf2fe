"""Methods, rewards, consent and several GPUs, as a person meets them."""

import ast
import io
import json
import zipfile
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from notebook_builder import Recipe
from notebook_builder.recipe import OPTIONS
from tests.data.rows import jsonl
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


def test_each_method_shows_its_own_options_at_its_own_defaults(visit):
    visitor = visit()
    visitor.click("Expert", "radio")
    shown = (
        "(all) => all.filter((o) => getComputedStyle(o).display != 'none').map((o) => o.id.replace('-', '.'))"
    )
    for method in reversed(OPTIONS["method"].words):
        visitor.choose("method", method)
        recipe = Recipe(goal="chat", method=method)
        in_view = set(visitor.page.locator(".option").evaluate_all(shown))
        applying = set(filter(recipe.applies, OPTIONS))
        if method == "classify":  # Its rows are a file, which has no config and no split.
            applying -= {"data.config", "data.split"}
        assert in_view <= applying and all(key.startswith("hardware.") for key in applying - in_view)
        expect(visitor.box("data.source")).to_have_value(recipe.data.source)
        assert recipe_in(visitor.download()) == recipe.to_dict()


def test_a_method_changes_only_what_was_not_typed_and_leaves_nothing_behind(visit):
    visitor = visit()
    visitor.unfold("optimizer", "lora")
    visitor.box("optimizer.learning_rate").fill("7e-4")
    visitor.box("model.id").fill("Qwen/Qwen3-1.7B")
    visitor.box("lora.r").fill("4")
    supervised = visitor.download()
    mine = {"model.id": "Qwen/Qwen3-1.7B", "lora.r": 4, "optimizer.learning_rate": 7e-4}

    visitor.choose("method", "grpo")
    assert "they stay: Learning rate, Model" in visitor.text("toast")
    visitor.choose("rewards.use", "length")
    visitor.box("rewards.target_characters").fill("50")
    rewards = {"rewards.use": ["final_number", "length"], "rewards.target_characters": 50}
    visitor.choose("method", "rloo")
    assert (
        recipe_in(visitor.download()) == Recipe(goal="none", method="rloo").override(mine | rewards).to_dict()
    )
    visitor.box("rewards.target_characters").fill("not yet")

    visitor.choose("method", "sft")
    assert visitor.download() == supervised
    visitor.page.reload()
    visitor.choose("method", "rloo")
    expect(visitor.box("rewards.target_characters")).to_have_value("not yet")


def test_pairs_are_previewed_for_each_method_that_can_read_them(visit, tmp_path):
    pairs = ({"prompt": f"Is {n} odd?", "chosen": "<b>Maybe", "rejected": "Go away"} for n in range(30))
    (tmp_path / "pairs.jsonl").write_text(jsonl(*pairs))
    visitor = visit()
    page = visitor.page
    visitor.click("Preferences", "radio")
    visitor.choose("method", "sft")
    visitor.choose_file("Upload a file", tmp_path / "pairs.jsonl")
    visitor.click("Use dpo")
    expect(page.locator("#data-facts")).to_contain_text("pairs.jsonl")
    expect(page.locator("#data-row h4")).to_have_text(["Prompt", "Chosen", "Rejected"])
    assert page.locator(".tokens .trained").all_inner_texts()[::2] == ["<b>Maybe", "Go away"]
    assert page.locator("#data-lengths td").all_inner_texts()[:3] == ["Is 0 odd?", "<b>Maybe", "Go away"]
    visitor.choose("method", "kto")
    expect(page.locator("#data-row h4")).to_have_text(["Prompt", "Good", "Bad"])
    visitor.choose("method", "grpo")
    expect(page.locator("#data-row")).to_contain_text("answer: <b>Maybe")
    visitor.click("Use exact match")
    assert rows_in(visitor.download())["train"][0]["answer"] == "<b>Maybe"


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
    assert (
        recipe_in(visitor.download())
        == Recipe().override(STRANGERS | {"model.enable_thinking": False}).to_dict()
    )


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
