"""The page without a browser or a server."""

import json
import re
import tempfile
from html import unescape
from pathlib import Path
from types import SimpleNamespace

from pydantic import TypeAdapter

from components.server import jobs
from components.server.places import Places
from components.server.routes import refusal
from components.server.service import Service
from components.state.events import Event, answer_event
from components.state.form_state import FormState
from notebook_builder import Recipe, RecipeError
from notebook_builder.data.built import code_of, embedded_rows
from notebook_builder.recipe.documents import parse_origin

EVENTS = TypeAdapter(Event)


class Page:
    """As the script does it: each event goes with the state, and all of both passes through JSON."""

    def __init__(self, folder):
        self.folder, self.state = folder, FormState()
        self.set({})

    def send(self, path=None, **event):
        held = self.path_of("data.source") if "data.source" in self.state.files else None
        answer = answer_event(self.state, EVENTS.validate_python(event), path, held)
        self.answer = json.loads(json.dumps(answer))
        self.state, self.form = FormState(**self.answer["state"]), self.answer["form"]
        self.said = " ".join(self.answer["notes"])
        return self

    def set(self, values):
        return self.send(kind="set", values=values)

    def bring(self, name, content, key=None, **more):
        path = Path(tempfile.mkdtemp(dir=self.folder), name)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.send(path, kind="file", key=key, name=name, token=path.parent.name, **more)

    def path_of(self, key):
        return self.folder / self.state.files[key].token / self.state.files[key].name

    def find(self, token, name):
        """As the server's store of uploads does."""
        return self.folder / token / name if token else None

    def order(self):
        recipe = self.state.recipe()
        uploads = Service.find_uploads(SimpleNamespace(uploads=self), self.state, recipe)
        places = Places(uploads, True)
        return jobs.Order(recipe, places.locate(recipe), True, True, self.state)

    def download(self, what="notebook"):
        return jobs.build(self.order(), what)[1]

    def preview(self):
        try:
            return jobs.preview(self.order(), None, None)
        except RecipeError as error:
            return refusal(error)

    def fixes(self, panel="problems", level="error"):
        """The changes of each button that is offered, by its label."""
        html = str(self.preview()["panels"][panel])
        if panel == "problems":
            html = "".join(re.findall(f'<li class="{level}">.*?</li>', html, re.S))
        buttons = re.findall(r'data-changes="([^"]*)">([^<]*)', html)
        return {unescape(label): json.loads(unescape(changes)) for changes, label in buttons}

    def take(self, label, **where):
        return self.send(kind="fix", values=self.fixes(**where)[label])

    def restore(self, saved):
        """From what the browser kept."""
        self.state = FormState(**saved.get("state", {}))
        return self.send(kind="saved", form=saved)


def table(mark, count=30):
    return "\n".join(["prompt,response", *(f"{mark} {n}?,{n}" for n in range(count))])


def held_in(build):
    text = build.decode()
    return Recipe.loads(text), parse_origin(text), embedded_rows(code_of(text))
