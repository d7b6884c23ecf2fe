"""The demo of a trained model, in a browser and through its API."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

import lora_kit
from components.demo import build_demo
from tests.page.app import running_app
from tests.release.test_version_2_adapters import ANSWERS, CASES, FOLDER
from tests.support.tiny_media import clip, picture, write_zip
from tests.support.tiny_models import fix_weights

pytestmark = [pytest.mark.browser, pytest.mark.model]


@pytest.fixture
def base(hub, tmp_path, monkeypatch):
    hub.connect(monkeypatch, tmp_path / "cache")
    return lambda name: str(fix_weights(CASES[name][0](tmp_path / "base")))


@contextmanager
def serving(name, base):
    demo = build_demo(lora_kit.load(FOLDER / f"{name}.zip", base_model=base(name), **CASES[name][2]))
    try:
        yield demo.launch(server_name="127.0.0.1", prevent_thread_lock=True, quiet=True, ssr_mode=False)[1]
    finally:
        demo.close()


def test_a_space_answers_a_text_and_a_file_in_the_browser(base, browser, tmp_path):
    write = [
        "demo",
        str(FOLDER / "classifier.zip"),
        "--base-model",
        base("classifier"),
        "--space",
        str(tmp_path / "space"),
    ]
    subprocess.run([sys.executable, "-m", "notebook_builder", *write], check=True)
    (tmp_path / "new.csv").write_text("id,prompt\n1,4 is a large red ball\n")
    (tmp_path / "wrong.csv").write_text("id,<b>n</b>\n1,2\n")
    label, _, confidence = ANSWERS["classifier"][1]
    with running_app({"HF_HUB_OFFLINE": "1"}, tmp_path / "log", tmp_path / "space") as (address, _):
        page = browser.new_page()
        page.goto(address)
        page.get_by_label("Text").fill("4 is a large red ball")
        page.get_by_role("button", name="Answer", exact=True).click()
        expect(page.get_by_label("Answer", exact=True)).to_have_value(label, timeout=60_000)
        assert float(page.get_by_label("Confidence").input_value()) == pytest.approx(confidence, abs=2e-4)

        page.get_by_role("tab", name="A file").click()
        page.locator("input[type=file]").first.set_input_files(tmp_path / "new.csv")
        page.get_by_role("link").and_(page.locator("[download='new.csv']")).wait_for()
        page.get_by_role("button", name="Answer the file").click()
        with page.expect_download() as download:
            page.locator("a[download='answers.csv']").click()
        assert f"1,4 is a large red ball,{label}," in Path(download.value.path()).read_text("utf-8-sig")

        with pytest.raises(AppError, match=r"&lt;b&gt;n.*do not give the prompt"):
            Client(address, verbose=False).predict(
                handle_file(tmp_path / "wrong.csv"), api_name="/answer_file"
            )


def test_a_chat_keeps_each_visitors_conversation(base, browser):
    with serving("preferences", base) as address:
        pages = [browser.new_page(), browser.new_page()]
        for page, count in zip([*pages, pages[0]], [2, 2, 4], strict=True):
            if page.url != address:
                page.goto(address)
            page.get_by_label("Message", exact=True).fill("**Colour** 1?")
            page.keyboard.press("Enter")
            expect(page.locator("[data-testid=user], [data-testid=bot]")).to_have_count(count, timeout=60_000)
        expect(pages[1].get_by_test_id("user")).to_have_text("**Colour** 1?")


@pytest.mark.parametrize("name", ["images", "speech"])
def test_the_api_takes_an_image_or_a_clip_and_a_zip_of_them(name, base, tmp_path):
    [file] = CASES[name][1]
    (tmp_path / file).write_bytes(content := picture("green") if name == "images" else clip())
    wanted = ANSWERS[name][0][0] if name == "images" else ANSWERS[name][0]
    with serving(name, base) as address:
        client = Client(address, verbose=False, download_files=tmp_path)
        assert client.predict(handle_file(tmp_path / file), api_name="/predict")[0] == wanted
        archive = handle_file(write_zip(tmp_path / "new.zip", {file: content}))
        assert f"{file},{wanted}," in Path(client.predict(archive, api_name="/answer_file")).read_text(
            "utf-8-sig"
        )
