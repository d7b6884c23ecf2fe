"""What the page must not keep or publish of a visitor's files."""

import json
import os
import re
import subprocess
import sys
import time

import pytest

from components.server import jobs
from components.server.places import Places
from components.server.service import Service
from components.server.uploads import KEEP_SECONDS
from components.state.form_state import FormState, Upload
from tests.page.app import ROOT
from tests.plan.test_chosen_defaults import zip_of_pictures

SECRET = "zebra"
ROWS = "text,label\n" + "".join(f"My {SECRET} {n} is late,{SECRET}-{n % 3}\n" for n in range(30))
DOCUMENT = "".join(f"# {SECRET} {n}\n\nThe {SECRET} number {n} eats hay at noon.\n\n" for n in range(9))
SERVER = """
import time
from components.server.service import Service
folder = Service(hosted=False).uploads.new_folder()
(folder / "rows.csv").write_text("private")
print(folder, flush=True)
time.sleep(600)
"""


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("goal", ["classifier", "extraction", "questions", "images"])
def test_a_published_notebook_holds_nothing_of_the_files(tmp_path, goal):
    name = {"questions": f"{SECRET}.md", "images": f"{SECRET}.zip"}.get(goal, f"{SECRET}.csv")
    paths = {"data.source": tmp_path / name}
    if goal == "images":
        zip_of_pictures(paths["data.source"], "folders")
    else:
        paths["data.source"].write_text(DOCUMENT if goal == "questions" else ROWS.replace("label", "answer"))
    if goal == "classifier":
        for key, ending in (("data.eval_source", "measured"), ("predict.source", "new")):
            paths[key] = tmp_path / f"{SECRET}-{ending}.csv"
            paths[key].write_text(ROWS.replace("label", "answer").replace("late", ending))
    state = FormState(
        goal=goal,
        method="classify" if goal == "classifier" else "sft",
        values={key: path.name for key, path in paths.items()},
        files={key: Upload(name=path.name) for key, path in paths.items()},
    )
    recipe = state.recipe()
    order = jobs.Order(recipe, Places(paths).locate(recipe), True, state=state)
    text = jobs.build_to_publish(order)[0].decode()
    assert "rows" not in [cell["id"] for cell in json.loads(text)["cells"]]
    assert SECRET not in text and not re.search("H4sI|dark/", text)
    assert jobs.build(order, "data")[0] in text


def test_uploads_go_when_the_server_is_killed(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", SERVER], cwd=ROOT, env=environment, stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout.readline() and list(tmp_path.rglob("rows.csv"))
        finally:
            server.kill()
    wait_until(lambda: not list(tmp_path.glob("lora-notebook-*")))
    assert not list(tmp_path.rglob("rows.csv"))


def test_a_server_deletes_the_expired_uploads_of_a_dead_one(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    old, fresh = (tmp_path / "lora-notebook-dead" / "uploads" / name for name in ("old", "fresh"))
    for folder, age in ((old, KEEP_SECONDS + 1), (fresh, 0)):
        folder.mkdir(parents=True)
        os.utime(folder, (time.time() - age,) * 2)
    with Service(hosted=False):
        wait_until(lambda: not old.exists())
    assert not old.exists() and fresh.exists()


def wait_until(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
