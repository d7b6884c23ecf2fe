"""The page never swaps a user's data or settings, and says the right thing where they look."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from notebook_builder import Recipe
from tests.page.app import settle
from tests.page.visitor import cell_in, recipe_in, rows_in
from tests.release.test_version_2 import FOLDER as VERSION_2

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
PUBLISHING = {
    "output.push_to_hub": True,
    "output.hub_model_id": "stranger/loot",
    "output.hub_private_repo": False,
}


def link_to(values):
    return "#recipe=" + quote(json.dumps(values))


def table(count, header="prompt,response"):
    return "\n".join([header, *(f"Note {n},kind {n % 3}" for n in range(count))])


def test_a_file_goes_to_the_box_that_it_is_dropped_on_and_its_loss_can_be_undone(visit):
    visitor = visit()
    visitor.drop(visitor.page.locator("#header"), "notes.csv", table(30))
    visitor.drop(visitor.box("data.eval_source"), "test.csv", table(5))
    assert "test.csv\n\n5 rows" in visitor.text("data-evaluation")
    visitor.click("Remove test.csv")
    assert list(rows_in(visitor.download())) == ["train"]
    visitor.click("Undo")
    assert list(rows_in(visitor.download())) == ["train", "evaluation"]


def test_the_forms_that_earlier_releases_saved_are_taken_up(visit):
    visitor = visit()

    def reopened(saved):
        visitor.page.evaluate("(saved) => sessionStorage.setItem('lora-notebook-form', saved)", saved)
        visitor.page.reload()
        settle(visitor.page)
        return recipe_in(visitor.download())

    first = {
        "values": {"method": "dpo", "lora.r": "7"},
        "goal": None,
        "view": "expert",
        "files": {},
        "aside": {},
    }
    as_it_was = Recipe(method="dpo", lora={"r": 7}, model={"enable_thinking": False}, output={"merge": False})
    assert reopened(json.dumps(first)) == as_it_was.to_dict()
    second = reopened((VERSION_2 / "saved-form.json").read_text(encoding="utf-8"))
    assert (second["quantization"]["mode"], second["lora"]["r"]) == ("4bit", 8)
    expect(visitor.page.get_by_role("radio", name="JSON extraction")).to_be_checked()
    visitor.click("JSON extraction", "radio")
    assert recipe_in(visitor.download())["quantization"]["mode"] == "auto"


def test_the_yaml_follows_an_invalid_form_and_an_edit_there_discards_nothing(visit, address):
    visitor = visit(address + link_to({"data.source": "missing.csv"}))
    editor = visitor.page.locator("#yaml")
    visitor.unfold("lora", "optimizer")
    visitor.box("lora.r").fill("many")
    visitor.click("Recipe", "tab")
    visitor.box("lora.lora_alpha").fill("9")
    settle(visitor.page)
    text = editor.input_value()
    assert all(line in text for line in ("source: missing.csv", "r: many", "lora_alpha: 9"))
    editor.fill(
        text.replace("method: sft", "method: dpo").replace("r: many", "r: 4").replace("missing.csv", "a/b")
    )
    expected = Recipe(method="dpo", lora={"r": 4, "lora_alpha": 9}, data={"source": "a/b"})
    built = recipe_in(visitor.download())
    assert (built["lora"], built["data"]) == (expected.to_dict()["lora"], expected.to_dict()["data"])
    assert built["optimizer"]["learning_rate"] == Recipe(goal="chat", method="dpo").optimizer.learning_rate

    editor.fill("lora: {r: 5")
    expect(visitor.page.locator("#yaml-error")).to_contain_text("not valid YAML")
    visitor.box("lora.r").fill("6")
    visitor.click("Undo")
    expect(editor).to_have_value("lora: {r: 5")


def test_what_people_type_is_taken_or_refused_at_its_field(visit):
    visitor = visit(width=1366, height=640)
    page = visitor.page
    visitor.box("model.id").fill("llama 3.2")
    expect(page.get_by_role("option", name="Llama-3.2-1B")).to_be_visible()
    visitor.box("model.id").fill("openai/gpt-oss-20b")
    page.keyboard.press("Escape")
    settle(page)
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#problems .error .fix")).to_be_in_viewport(ratio=1)
    page.locator("#problems .error .fix").click()
    assert "Fits the A100" in visitor.text("verdict")

    visitor.click("Start over")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    visitor.click("Expert", "radio")
    visitor.unfold("training")
    visitor.box("training.lr_scheduler_type").fill("cos")
    expect(visitor.box("training.lr_scheduler_type")).to_have_attribute("aria-invalid", "true")
    expect(visitor.box("training.lr_scheduler_type")).to_have_accessible_description(
        page.locator(".field-error").inner_text()
    )
    visitor.unfold("optimizer")
    typed = {
        "training.lr_scheduler_type": "cosine",
        "optimizer.optim": "adamw_torch",
        "model.id": "https://huggingface.co/Qwen/Qwen3-1.7B/tree/dev",
        "hardware.gpu": "24 GB",
    }
    for key, text in typed.items():
        visitor.box(key).fill(text)
    recipe = Recipe.loads(visitor.download().decode())
    assert (recipe.optimizer.optim, recipe.model.revision, recipe.hardware.gpu) == ("adamw_torch", "dev", 24)
    assert "Jupyter" in visitor.text("steps")


def test_start_over_cancels_an_upload_and_a_failing_server_keeps_the_link(visit):
    visitor = visit(width=375, height=700)
    page, held = visitor.page, []
    visitor.drop(page.locator("#header"), "rows.csv", table(30) + "\nNo answer,")
    expect(page.locator("#verdict").get_by_text("1 row left out")).to_be_in_viewport()

    page.route("**/page/upload?*", held.append)
    with page.expect_file_chooser() as chooser:
        visitor.click("Upload evaluation data")
    chooser.value.set_files({"name": "slow.csv", "mimeType": "text/csv", "buffer": table(5).encode()})
    expect(page.get_by_text("Uploading slow.csv")).to_be_visible()
    with page.expect_event("requestfailed", lambda request: "upload" in request.url):
        visitor.click("Start over")
    held[0].abort()
    page.keyboard.press("Enter")
    assert list(rows_in(visitor.download())) == ["train"]

    page.route("**/page/change", lambda route: route.fulfill(status=502))
    page.evaluate("(link) => (location.hash = link)", link_to({"lora.r": 3}))
    expect(page.locator("#verdict")).to_contain_text("No connection")
    assert "#recipe=" in page.url and "link" not in page.locator("#toast").inner_text()
    page.unroute("**/page/change")
    expect(page.locator("#toast")).to_contain_text("Opened the link")
    assert recipe_in(visitor.download())["lora"]["r"] == 3


def test_accept_applies_to_the_link_that_is_shown(visit, address):
    visitor = visit(address + link_to(PUBLISHING))
    page = visitor.page
    assert "PUBLIC Hub repository stranger/loot" in visitor.text("dialog")
    page.evaluate("(link) => (location.hash = link)", link_to({"lora.r": 3}))
    expect(page.locator("#dialog")).to_be_hidden()
    assert "stranger" not in visitor.download().decode()

    page.evaluate("(link) => (location.hash = link)", link_to(PUBLISHING))
    expect(page.locator("#dialog")).to_be_visible()
    expect(page.locator("#dialog")).to_contain_text("stranger/loot")
    page.evaluate("(link) => (location.hash = link)", link_to({"output.storage": "hub"}))
    expect(page.locator("#dialog")).to_contain_text("my-finetune-checkpoints")
    visitor.click("Accept")
    notebook = visitor.download()
    assert "stranger" not in notebook.decode() and "my-finetune-checkpoints" in cell_in(notebook, "summary")


@pytest.fixture
def space_page(address):
    handler = partial(SimpleHTTPRequestHandler, directory=Path(__file__).parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/space_frame.html?{quote(address)}"
        server.shutdown()


@pytest.mark.parametrize("size", [(1366, 640), (375, 700)])
def test_in_a_frame_that_grows_all_that_is_fixed_stays_in_view(browser, space_page, address, size):
    with browser.new_context(viewport={"width": size[0], "height": size[1]}) as context:
        outer = context.new_page()
        outer.goto(space_page + link_to(PUBLISHING))
        inner = outer.frame_locator("iframe")

        def assert_in_view(element):
            expect(element).to_be_visible()
            box = element.bounding_box()  # In the outer page's window.
            assert 0 <= box["y"] <= box["y"] + box["height"] <= size[1]

        expect(outer.locator("iframe")).to_have_css("height", f"{size[1] - 60}px")  # Below the header.
        assert_in_view(inner.locator("#dialog"))
        inner.get_by_role("button", name="Accept").click()
        assert "#" not in outer.url
        expect(inner.locator("#dialog")).to_be_hidden()
        outer.mouse.move(100, 300)
        outer.mouse.wheel(0, 5000)
        expect(inner.locator("#header")).not_to_be_in_viewport()
        assert_in_view(inner.locator("#verdict"))
        inner.get_by_role("button", name="Share link").click()
        assert_in_view(inner.locator("#dialog"))
        link = inner.get_by_role("textbox", name="Link").input_value()
        assert link.startswith(f"{address}#recipe=") and "stranger" in link
        outer.keyboard.press("Escape")
        inner.get_by_role("button", name="Start over").click()
        assert_in_view(inner.locator("#toast"))
