"""What a person does on the page."""

import json
import re
from base64 import b64encode
from pathlib import Path

from lora_kit.io.embedded_data import unpack_rows
from tests.page.app import settle

HOST_TOKEN = "hf_belongs_to_the_host"


class Visitor:
    def __init__(self, browser, link, width=1440, height=900, **settings):
        context = browser.new_context(viewport={"width": width, "height": height}, **settings)
        context.set_default_timeout(60_000)
        self.page, self.script_errors, self.requested = context.new_page(), [], []
        self.page.on("pageerror", lambda error: self.script_errors.append(str(error)))
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.goto(link)
        settle(self.page)

    def option(self, key):
        return self.page.locator("#" + key.replace(".", "-"))

    def box(self, key):
        return self.option(key).locator("input, textarea")

    def text(self, panel):
        settle(self.page)
        return self.page.locator("#" + panel).inner_text()

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name).first.click()

    def unfold(self, *groups):
        for group in groups:
            self.page.locator(f"#group-{group} > button").click()

    def choose(self, key, word):
        self.option(key).get_by_label(word, exact=True).click()
        settle(self.page)

    def choose_file(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.click(button)
        with self.page.expect_response(re.compile("page/upload")):
            chooser.value.set_files(path)
        settle(self.page)

    def drop(self, target, name, text):
        self.drop_files({name: text}, target)

    def drop_files(self, files, target=None):
        """By name, each one's content. Several are dropped together."""
        make = """(files) => {
            const transfer = new DataTransfer();
            for (const [name, content] of files) {
                transfer.items.add(new File([Uint8Array.from(atob(content), (byte) => byte.charCodeAt())], name));
            }
            return transfer;
        }"""
        contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
        transfer = self.page.evaluate_handle(
            make, [[name, b64encode(each).decode()] for name, each in contents.items()]
        )
        with self.page.expect_response(re.compile("page/upload")):
            (target or self.page.locator("#header")).dispatch_event("drop", {"dataTransfer": transfer})
        settle(self.page)

    def start_over(self):
        self.click("Start over")
        self.click("Dismiss")
        settle(self.page)

    def download(self, button="Download notebook"):
        with self.page.expect_download() as started:
            # Forced, because a person does not wait for a grey button to turn blue.
            self.page.get_by_role("button", name=button).click(force=True)
        self.file_name = started.value.suggested_filename
        return Path(started.value.path()).read_bytes()


def recipe_in(notebook):
    return json.loads(notebook)["metadata"]["lora_notebook"]["recipe"]


def goal_in(notebook):
    return json.loads(notebook)["metadata"]["lora_notebook"]["origin"]["goal"]


def cell_in(notebook, name):
    return next("".join(cell["source"]) for cell in json.loads(notebook)["cells"] if cell["id"] == name)


def rows_in(notebook):
    return unpack_rows("".join(re.findall(r'"([\w+/=]+)"', cell_in(notebook, "rows"))))
