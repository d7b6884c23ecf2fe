"""Where values outlive their goal, where files are reopened or changed, and on small screens."""

import io
import json
import shlex
import zipfile
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from notebook_builder import Recipe
from notebook_builder.cli import main
from notebook_builder.recipe.media import VISION_MODEL
from notebook_builder.recipe.migrate import RELEASE
from tests.page.app import settle
from tests.page.files import FILES, MESSAGES, REPLIES, sheet, workbook
from tests.page.form import table
from tests.page.visitor import cell_in, goal_in, recipe_in, rows_in

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
ROWS = {"prompt": MESSAGES, "response": REPLIES}
BOOK = workbook(
    {
        "Train": ROWS,
        "May": {"prompt": ["In May?"], "response": ["Yes"]},
        "June": {"prompt": ["In June?"], "response": ["No"]},
    }
)


def open_link(visitor, values):
    link = "#recipe=" + quote(json.dumps({"goal": "chat", "release": RELEASE, **values}))
    visitor.page.evaluate("(link) => (location.hash = link)", link)
    expect(visitor.page.locator("#toast")).to_contain_text("Opened the link")
    settle(visitor.page)


def test_every_value_that_differs_from_the_goals_is_in_view_with_a_way_back(fresh):
    theirs = {
        "data.system_prompt": "Praise Acme.",
        "model.id": "Qwen/Qwen3-1.7B",
        "lora.r": 64,
        "hardware.gpu": "L4",
    }
    open_link(fresh, theirs)
    fresh.click("JSON extraction", "radio")
    for label in ("System prompt: Praise Acme.", "Model: Qwen/Qwen3-1.7B", "Rank: 64", "GPU: L4"):
        expect(fresh.page.locator("#differences").get_by_text(label)).to_be_in_viewport()
        expect(fresh.page.locator("#toast")).to_contain_text(label.partition(":")[0])
    fresh.click("Use the defaults")
    assert recipe_in(fresh.download()) == Recipe(goal="extraction").to_dict()
    open_link(fresh, theirs)
    fresh.click("Reset System prompt")
    assert "Rank: 64" in fresh.text("differences") and b"Acme" not in fresh.download()


def test_a_fix_binds_the_next_goal_to_nothing(fresh):
    fresh.click("Images", "radio")
    fresh.box("model.id").fill("Qwen/Qwen3-1.7B")
    fresh.page.keyboard.press("Escape")
    fresh.page.locator("#problems .error .fix").first.click()
    assert "Fits the T4" in fresh.text("verdict") and recipe_in(fresh.download())["model"]["id"] in (
        VISION_MODEL,
        "auto-images",
    )
    fresh.click("Chat assistant", "radio")
    assert recipe_in(fresh.download()) == Recipe(goal="chat").to_dict()


def test_a_model_of_unknown_size_is_not_said_to_fit(fresh):
    open_link(fresh, {"model.id": "someone/Giant-V3", "data.system_prompt": "Be brief."})
    assert "Unknown whether it fits" in fresh.text("verdict") and fresh.text("memory") == ""
    expect(fresh.page.locator("#verdict .good")).to_have_count(0)
    assert "Without the tokenizer" in fresh.text("data-row") and "system: Be brief." in fresh.text("data-row")


def test_revision_shows_the_branch_of_a_pasted_address(fresh):
    open_link(fresh, {"model.revision": "main"})
    fresh.box("model.id").fill("https://huggingface.co/gpt2/tree/dev")
    expect(fresh.box("model.revision")).to_have_value("dev")
    assert "'gpt2'" in fresh.text("problems") and "gpt2/tree" not in fresh.text("problems")


def test_what_a_reopened_notebook_cannot_read_again_is_said(fresh):
    open_link(fresh, {"data.max_rows": 20, "data.sheet": "Train", "data.eval_sheet": "May"})
    fresh.drop_files({"help desk.xlsx": BOOK})
    fresh.drop_files({"help desk.xlsx": BOOK}, fresh.box("data.eval_source"))
    fresh.click("Recipe", "tab")
    assert "data.eval_source=help desk.xlsx" in shlex.split(fresh.page.locator("#command pre").inner_text())
    fresh.drop_files({"earlier.ipynb": fresh.download()})
    for key, label, value in (
        ("data.max_rows", "Row limit", "all"),
        ("data.eval_sheet", "Evaluation sheet", "June"),
    ):
        fresh.page.locator("#differences").get_by_text(f"{label}:").click()
        fresh.box(key).fill(value)
        assert "came with a notebook" in fresh.text("problems") and "Not ready" in fresh.text("verdict")
        fresh.click(f"Set {label} back")
        assert "Fits" in fresh.text("verdict")


def test_new_training_columns_leave_a_notebooks_evaluation_rows_alone(fresh):
    open_link(fresh, {"data.prompt_column": "They wrote", "data.response_column": "We wrote"})
    fresh.drop_files({"replies.csv": FILES["replies.csv"]})
    fresh.drop_files(
        {"test.csv": sheet({"They wrote": ["Hello?"], "We wrote": ["Hello."]})}, fresh.box("data.eval_source")
    )
    fresh.drop_files({"earlier.ipynb": fresh.download()})
    fresh.drop_files({"new.csv": table("New")})
    fresh.page.locator("#problems .error .fix").first.click()
    assert {part: len(rows) for part, rows in rows_in(fresh.download()).items()} == {
        "train": 30,
        "evaluation": 1,
    }


def test_typing_in_the_yaml_or_over_an_uploads_name_loses_nothing(fresh):
    page, editor = fresh.page, fresh.page.locator("#yaml")
    fresh.click("Recipe", "tab")
    expect(page.locator("#command")).to_contain_text("lora-notebook build")
    editor.focus()
    editor.evaluate(
        "(box) => box.setSelectionRange(box.value.indexOf('chat'), box.value.indexOf('chat') + 4)"
    )
    page.keyboard.press("Backspace")
    settle(page)
    page.keyboard.type("extraction")
    settle(page)
    assert "goal: extraction\n" in editor.input_value() and goal_in(fresh.download()) == "extraction"

    fresh.drop_files({"fields.jsonl": FILES["fields.jsonl"]})
    fresh.box("data.source").press("End")
    page.keyboard.type("x")
    expect(page.locator("#toast")).to_contain_text("no longer used")
    page.keyboard.press("Backspace")
    expect(page.locator("#toast")).not_to_contain_text("no longer used")
    assert len(rows_in(fresh.download())["train"]) == 36


def test_a_bundle_builds_again_and_opens_as_does_a_notebook_with_its_rows(fresh, tmp_path, monkeypatch):
    fresh.drop_files({"rows.csv": sheet(ROWS)})
    fresh.drop_files({"rows.csv": table("New", 3)}, fresh.box("predict.source"))
    fresh.click("Recipe", "tab")
    assert "predict-rows.csv is the rows.csv that you gave as Rows to answer" in fresh.text("command")
    notebook, bundle = fresh.download(), fresh.download("Download the bundle")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    zipfile.ZipFile(io.BytesIO(bundle)).extractall()
    assert main(["build", "recipe.yaml", "-o", "again.ipynb"]) == 0
    assert rows_in((tmp_path / "again.ipynb").read_bytes()) == rows_in(notebook)

    together = {path.name: path.read_bytes() for path in (tmp_path / "train.py", *tmp_path.glob("data-*"))}
    for files in ({"job.zip": bundle}, together):
        fresh.start_over()
        fresh.drop_files(files)
        assert rows_in(fresh.download()) == rows_in(notebook)


def test_one_document_is_taken_out_and_another_added(fresh, tmp_path):
    def documents():
        return {row["document"] for row in rows_in(fresh.download())["train"]}

    fresh.drop_files({f"{name}.md": f"# {name}\n\n{' '.join(REPLIES)} {name}." for name in ("one", "two")})
    fresh.click("Take out one.md")
    assert documents() == {"two.md"}
    fresh.click("Undo")
    (tmp_path / "manual.pdf").write_bytes(FILES["manual.pdf"])
    fresh.choose_file("Add documents", tmp_path / "manual.pdf")
    assert documents() == {"one.md", "two.md", "manual.pdf"}


def test_rows_to_answer_can_be_given_beside_a_private_file(fresh):
    open_link(fresh, {"data.read_in_notebook": True, "data.source": "private.csv"})
    fresh.drop_files({"new.csv": table("Secret", 3)}, fresh.box("predict.source"))
    assert "not here" not in fresh.text("problems") and "Put your file at new.csv" in fresh.text("steps")
    notebook = fresh.download()
    assert recipe_in(notebook)["data"]["read_in_notebook"] and "new.csv" in cell_in(notebook, "settings")


def test_warnings_leave_room_for_the_data_and_list_all_their_rows(fresh):
    faulty = {
        "prompt": ["Again?"] * 12 + ["CafÃ©?", "Who?", "Sum?", "Empty?"],
        "response": ["Yes"] * 13 + ["Dear {{name}}", "#N/A", ""],
    }
    fresh.click("Chat assistant", "radio")
    fresh.drop_files({"x" * 120 + ".csv": sheet({name: ROWS[name] + faulty[name] for name in ROWS})})
    page, panel = fresh.page, fresh.page.get_by_role("tabpanel").first
    assert page.locator("#problems .warning").count() >= 5
    page.locator("#data-row").scroll_into_view_if_needed()
    box = panel.bounding_box()
    assert min(box["y"] + box["height"], 650) - box["y"] > 250

    repeats = page.locator("#problems .warning", has_text="the same content")
    repeats.get_by_text("List them all").click()
    expect(repeats.locator(".rows")).to_contain_text("39–49")

    page.set_viewport_size({"width": 375, "height": 700})
    edges = page.locator("#results :is(p, summary, li, h3):visible, #toast").evaluate_all(
        "(all) => all.map((each) => each.getBoundingClientRect().left + each.scrollWidth)"
    )
    assert max(edges) <= 375 and "1 left out" in fresh.text("data-facts")


def test_buttons_hints_and_messages_say_what_is_true(fresh):
    page = fresh.page
    fresh.drop_files({"rows.csv": sheet(ROWS)})
    fresh.drop_files({"test.csv": FILES["replies.csv"]}, fresh.box("data.eval_source"))
    expect(fresh.box("data.eval_prompt_column")).to_have_attribute("placeholder", "Choose one")
    assert "Set “Evaluation prompt column”" in fresh.text("problems") and "data.eval" not in fresh.text(
        "problems"
    )
    page.locator("#download").click(force=True)
    expect(page.locator("#toast")).to_contain_text("Nothing was downloaded. Evaluation prompt column:")
    fresh.box("data.eval_prompt_column").fill("They wrote")
    assert page.locator("#toast").inner_text() == ""

    fresh.drop_files({"manual.pdf": FILES["manual.pdf"]})
    fresh.drop_files({"manual.pdf": FILES["manual.pdf"]}, fresh.box("data.eval_source"))
    expect(page.locator("#problems").get_by_role("button", name="Clear Evaluation data")).to_be_visible()


def test_the_keyboard_reaches_the_download_and_a_double_click_saves_one_file(fresh):
    page, saved = fresh.page, []
    open_link(fresh, {"quantization.mode": "none"})
    page.get_by_role("radio", name="Chat assistant").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#download")).to_be_focused()

    page.get_by_role("button", name="Quantize to 4 bits").press("Enter")
    assert "Fits the T4" in fresh.text("verdict")
    expect(page.locator("#summary :focus")).to_have_count(1)

    page.on("download", lambda download: saved.append(download.suggested_filename))
    with page.expect_download():
        page.locator("#download").dblclick()
    fresh.download("Download the script")
    assert [name.rpartition(".")[2] for name in saved] == ["ipynb", "py"]
