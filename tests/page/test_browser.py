import gzip
import json
import random
import shlex

import pytest
from playwright.sync_api import expect

from notebook_builder import Recipe
from notebook_builder.recipe import OPTIONS, parse_recipe
from tests.page.app import settle
from tests.page.visitor import cell_in, recipe_in, rows_in

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
MARKUP = "<img src=x onerror=\"throw new Error('ran')\"> ${1+1} {{value}}"


@pytest.fixture
def spreadsheet(tmp_path):
    lines = [f"{n};Note {n} {'is long ' * n};kind {n % 3}" for n in range(40)]
    lines[1] = f"1;{MARKUP};<b>bold</b>"
    path = tmp_path / "my notes.csv"
    path.write_text("\n".join(["Nr;Said;<i>Sort</i>", *lines]))
    return path


def map_columns(visitor):
    for key, column in (("data.prompt_column", "Said"), ("data.response_column", "<i>Sort</i>")):
        visitor.box(key).click()
        visitor.click(column, "option")
        settle(visitor.page)


def test_a_preset_is_downloaded_in_two_clicks(visit):
    visitor = visit()
    assert "Fits the T4" in visitor.text("verdict")
    visitor.click("Classifier", "radio")
    notebook = visitor.download()
    assert visitor.file_name == "classify-sample-tickets.ipynb"
    assert recipe_in(notebook)["data"]["source"] == "sample-tickets.csv"
    assert len(rows_in(notebook)["train"]) == 80
    assert "travels inside the notebook" in visitor.text("carrying")

    visitor.click("Chat assistant", "radio")
    assert recipe_in(visitor.download()) == Recipe(goal="chat").to_dict()


def test_options_of_each_group_reach_the_preview_and_the_notebook(visit):
    visitor = visit()
    visitor.click("Expert", "radio")
    visitor.unfold("model", "data", "quantization", "lora", "optimizer", "training", "output")
    expect(visitor.page.locator(".option")).to_have_count(len(OPTIONS))
    visitor.click("Notebook", "tab")
    typed = {
        "model.id": "https://huggingface.co/Qwen/Qwen3-1.7B",
        "data.system_prompt": 'Say "hi"\nin 中文',
        "hardware.gpu": "L4",
        "lora.r": "24",
        "optimizer.learning_rate": "3e-4",
        "training.max_length": "333",
        "output.output_dir": "runs/pirate",
    }
    for key, text in typed.items():
        visitor.box(key).fill(text)
    visitor.option("quantization.bnb_4bit_quant_type").get_by_label("fp4").check()
    visitor.option("training.packing").get_by_label("off").check()
    visitor.option("output.report_to").get_by_label("tensorboard").check()
    visitor.box("lora.use_rslora").check()
    visitor.box("optimizer.optim").click()
    visitor.click("adafactor", "option")
    expect(visitor.option("optimizer.adam_beta1")).to_be_hidden()

    notebook = visitor.download()
    settings = cell_in(notebook, "settings")
    for value in ('"Qwen/Qwen3-1.7B"', "中文", "r=24", "0.0003", "max_length=333", '"fp4"', "runs/pirate"):
        assert value in settings
    for value in ("packing=False", "tensorboard", "use_rslora=True", '"adafactor"'):
        assert value in settings
    assert json.loads(notebook)["metadata"]["colab"]["gpuType"] == "L4"
    assert settings in visitor.text("cells")

    visitor.click("Recipe", "tab")
    expect(visitor.page.locator("#command pre")).to_contain_text("lora.r=24")
    words = shlex.split(visitor.page.locator("#command pre").inner_text())
    assert parse_recipe({}, words[2:-2])[0].to_dict() == recipe_in(notebook)


def test_download_is_what_was_just_typed_and_nothing_while_it_is_wrong(visit):
    visitor = visit()
    page, downloads = visitor.page, []
    page.on("download", lambda download: downloads.append(download))
    visitor.unfold("lora")
    visitor.box("lora.r").fill("many")
    page.locator("#download").click(force=True)
    expect(page.locator("#toast")).to_contain_text("Nothing was downloaded")
    assert "Rank 'many' will not do" in visitor.text("problems")
    assert downloads == []

    page.route("**/page/preview", lambda route: None)  # No preview comes back from here on.
    for rank in ("7", "11", "129"):
        visitor.box("lora.r").select_text()
        page.keyboard.type(rank)
        assert recipe_in(visitor.download())["lora"]["r"] == int(rank)


def test_upload_map_columns_preview_download_and_reopen(visit, spreadsheet, tmp_path):
    visitor = visit()
    page = visitor.page
    visitor.click("Chat assistant", "radio")
    visitor.choose_file("Upload a file", spreadsheet)
    assert "Not ready" in visitor.text("verdict")
    map_columns(visitor)
    assert "40 rows" in visitor.text("data-facts")
    visitor.click("Next row")
    assert MARKUP in visitor.text("data-row")
    assert page.locator(".tokens .trained").first.inner_text() == "<b>bold</b>"
    assert page.locator(".tokens .stop").inner_text() == "<|im_end|>"
    assert page.locator("#results img, #data-row b, #data-facts i").count() == 0

    visitor.unfold("training")
    visitor.box("training.max_length").fill("100")
    page.locator("#row-number").fill("41")
    assert "cut-off 100" in visitor.text("data-lengths")
    assert "is long" in page.locator(".tokens .cut").inner_text()
    notebook = visitor.download()
    assert rows_in(notebook)["train"][1]["messages"][0]["content"] == MARKUP
    visitor.click("Notebook", "tab")
    expect(page.locator("#cells")).to_contain_text("PACKED_ROWS")
    assert cell_in(notebook, "rows").split('"')[1][:40] not in page.locator("#cells").text_content()

    (tmp_path / "earlier.ipynb").write_bytes(notebook)
    other = visit()
    other.choose_file("Open a recipe", tmp_path / "earlier.ipynb")
    assert "40 rows" in other.text("data-facts")
    again = other.download()
    assert rows_in(again) == rows_in(notebook)
    assert recipe_in(again)["training"]["max_length"] == 100


def test_large_data_is_a_second_download(visit, tmp_path):
    noise = random.Random(0)
    rows = [{"prompt": noise.randbytes(500).hex(), "response": "yes"} for _ in range(4200)]
    (tmp_path / "large.jsonl").write_text("\n".join(map(json.dumps, rows)))
    visitor = visit()
    visitor.choose_file("Upload a file", tmp_path / "large.jsonl")
    assert "second download" in visitor.text("carrying")
    packed = visitor.download("Download data-")
    assert len(json.loads(gzip.decompress(packed))["train"]) == 4200
    name, notebook = visitor.file_name, visitor.download()
    assert name in notebook.decode()

    visitor.drop(visitor.page.locator("#header"), "earlier.ipynb", notebook.decode())
    assert f"Upload {name}" in visitor.text("data-source")
    (tmp_path / name).write_bytes(packed)
    visitor.choose_file("Upload a file", tmp_path / name)
    assert visitor.download("Download data-") == packed


def test_two_files_of_one_name_stay_apart_and_starting_over_can_be_undone(visit, tmp_path):
    visitor, path = visit(), tmp_path / "data.csv"
    for button, count in (("Upload a file", 30), ("Upload evaluation data", 5)):
        path.write_text("prompt,response\n" + "".join(f"{n} of {count}?,Yes\n" for n in range(count)))
        visitor.choose_file(button, path)
    visitor.click("Start over")
    expect(visitor.box("data.source")).to_have_value(Recipe().data.source)
    visitor.click("Undo")
    assert {part: len(rows) for part, rows in rows_in(visitor.download()).items()} == {
        "train": 30,
        "evaluation": 5,
    }


def test_a_run_that_does_not_fit_is_mended_in_one_click(visit):
    visitor = visit()
    visitor.unfold("quantization")
    visitor.option("quantization.mode").get_by_label("none").check()
    assert "Does not fit the T4" in visitor.text("verdict")
    assert recipe_in(visitor.download())["quantization"]["mode"] == "none"
    visitor.click("Quantize to 4 bits")
    assert "Fits the T4" in visitor.text("verdict")
    expect(visitor.option("quantization.mode").get_by_label("4bit").first).to_be_checked()
    visitor.click("Plan", "tab")
    expect(visitor.page.locator("#choices")).to_contain_text("adamw_torch_fused")


def test_a_reload_keeps_the_form_and_a_link_carries_it_without_the_data(visit, spreadsheet):
    visitor = visit()
    visitor.click("Chat assistant", "radio")
    visitor.choose_file("Upload a file", spreadsheet)
    map_columns(visitor)
    visitor.click("Expert", "radio")
    visitor.unfold("lora")
    visitor.box("lora.lora_dropout").fill("0.05")
    visitor.click("Beginner", "radio")
    notebook = visitor.download()
    visitor.page.reload()
    assert "Dropout: 0.05" in visitor.text("differences")
    assert visitor.download() == notebook

    visitor.click("Share link")
    link = visitor.page.get_by_role("textbox", name="Link").input_value()
    uploads = visitor.page.evaluate("JSON.parse(localStorage['lora-notebook-form']).state.files")
    assert uploads["data.source"]["token"] not in link and "Note" not in link
    friend = visit(link)
    assert "Upload it again" in friend.text("problems")
    friend.choose_file("Upload a file", spreadsheet)
    assert friend.download() == notebook
    friend.click("Dropout: 0.05")
    expect(friend.box("lora.lora_dropout")).to_be_focused()
    expect(friend.box("lora.lora_dropout")).to_have_value("0.05")
    friend.click("Reset Dropout")
    expect(friend.box("lora.lora_dropout")).to_have_value("0")


def test_typing_while_results_refresh_loses_nothing(visit):
    visitor = visit()
    page, answers = visitor.page, []
    page.on("response", lambda response: answers.append(response) if "preview" in response.url else None)
    visitor.unfold("data")
    sentence = "You answer briefly, in plain words, and you never guess."
    visitor.box("data.system_prompt").press_sequentially(sentence, delay=70)
    assert len(answers) > 2
    expect(page.locator("#data-row")).to_contain_text(sentence)
    expect(visitor.box("data.system_prompt")).to_have_value(sentence)
    expect(visitor.box("data.system_prompt")).to_be_focused()


def test_the_form_follows_the_yaml_and_a_dropped_recipe(visit):
    visitor = visit()
    page, editor = visitor.page, visitor.page.locator("#yaml")
    visitor.click("Recipe", "tab")
    expect(page.locator("#command")).to_contain_text("lora-notebook build")
    editor.fill("model: {trust_remote_code: true}")
    assert "no such option" in visitor.text("problems")
    editor.fill("lora: {r: 4}\nhardware: {gpu: H100}  # mine")
    assert recipe_in(visitor.download())["lora"]["r"] == 4
    expect(visitor.box("hardware.gpu")).to_have_value("H100")

    visitor.drop(page.locator("#header"), "recipe.json", '{"hardware": {"gpu": "L4"}}')
    expect(visitor.box("hardware.gpu")).to_have_value("L4")
    assert recipe_in(visitor.download()) == Recipe(hardware={"gpu": "L4"}).to_dict()


def test_hub_search_configs_and_splits_by_keyboard_on_a_phone(visit, hub):
    for config, answer in (("en", "Yes"), ("de", "Ja")):
        rows = [{"question": f"Number {n}?", "answer": answer} for n in range(30)]
        hub.add_dataset("someone/quiz", {"train": rows, "extra": rows[:25]}, config)
    visitor = visit(width=375, color_scheme="dark")
    page = visitor.page
    visitor.box("data.source").fill("quiz")
    expect(page.get_by_role("option", name="someone/quiz")).to_be_visible()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    visitor.click("Use de")
    visitor.box("data.split").click()
    visitor.click("extra", "option")
    assert "config de · split extra · 25 rows" in visitor.text("data-facts")
    assert "Ja" in visitor.text("data-lengths")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.evaluate("scrollTo(0, 0)")
    expect(page.locator("#download")).to_be_in_viewport()
    page.locator("#download").focus()
    with page.expect_download():
        page.keyboard.press("Enter")
