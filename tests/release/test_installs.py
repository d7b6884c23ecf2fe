"""Real installs, each in an empty environment outside the checkout: python scripts/run.py installs"""

import csv
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import nbformat
import pytest
import yaml
from gradio_client import Client
from playwright.sync_api import sync_playwright

from notebook_builder.recipe.presets import PRESETS, SAMPLES
from scripts.environments import copy_checkout, find_python, installed_versions, make_environment, pip_install
from tests.page.app import launch_browser, settle

pytestmark = [pytest.mark.long, pytest.mark.browser]

OFFLINE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
    "HF_HUB_OFFLINE": "1"
}


@pytest.fixture
def checkout(tmp_path):
    """A copy, with what it builds beside it for an install to match."""
    folder = copy_checkout(tmp_path / "checkout")
    (tmp_path / "from-checkout").mkdir()
    for output, *changes in (["default.ipynb"], ["train.py"], ["chat.ipynb", "goal=chat"]):
        build = ["-m", "notebook_builder", "build", *changes, "-o", tmp_path / "from-checkout" / output]
        subprocess.run([sys.executable, "-B", *build], cwd=folder, env=OFFLINE, check=True)
    return folder


@pytest.fixture
def python(tmp_path):
    yield make_environment(tmp_path / "venv")
    shutil.rmtree(tmp_path / "venv")


@contextmanager
def serving(command, folder, more_variables=()):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, variables = f"http://127.0.0.1:{port}/", OFFLINE | {"GRADIO_SERVER_PORT": str(port)}
    variables.update(more_variables)
    with subprocess.Popen(command, cwd=folder, env=variables) as process:
        try:
            deadline = time.monotonic() + 300
            while not listens(port):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
            yield address
        finally:
            process.terminate()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def assert_the_page_gives_a_notebook(command, folder):
    with serving(command, folder) as address, sync_playwright() as playwright:
        page = launch_browser(playwright).new_page()
        page.set_default_timeout(180_000)
        page.goto(address)
        settle(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download notebook").click(force=True)
        nbformat.validate(nbformat.read(download.value.path(), as_version=4))
        for name, path in SAMPLES.items():
            assert httpx.get(f"{address}page/samples/{name}", trust_env=False).content == path.read_bytes()


def assert_the_command_works(python, folder):
    command = python.with_name("lora-notebook")
    assert "torch" not in installed_versions(python)
    names = "from importlib.util import find_spec as f; print([n for n in ('app', 'components', 'templates') if f(n)])"
    assert subprocess.check_output([python, "-c", names], cwd=folder, env=OFFLINE, text=True) == "[]\n"
    for sample in SAMPLES.values():
        shutil.copy(sample, folder)
    for name, preset in PRESETS.items():
        (folder / f"{name}.json").write_text(json.dumps(dict(preset.changes)))
        build = [command, "build", f"{name}.json", "-o", f"{name}.ipynb"]
        subprocess.run(build, cwd=folder, env=OFFLINE, check=True, capture_output=True)
        nbformat.validate(nbformat.read(folder / f"{name}.ipynb", as_version=4))
    for output in ("default.ipynb", "train.py"):
        subprocess.run([command, "build", "-o", output], cwd=folder, env=OFFLINE, check=True)
        assert (folder / output).read_bytes() == (folder / "from-checkout" / output).read_bytes()
    assert_the_page_gives_a_notebook([command, "serve"], folder)


def share_torch(python, folder):
    """It is most of the extra's gigabytes. pip leaves alone what lies outside its environment."""
    (shared := folder / "shared").mkdir()
    for pattern in ("torch", "torchgen", "torch-*", "functorch", "nvidia*", "triton*", "cuda*"):
        for path in Path(sysconfig.get_path("purelib")).glob(pattern):
            (shared / path.name).symlink_to(path)
    [packages] = python.parents[1].glob("lib/*/site-packages")
    (packages / "shared.pth").write_text(str(shared))


def assert_a_classifier_is_trained_and_used(python, folder):
    command = python.with_name("lora-notebook")
    refusal = subprocess.run([command, "run"], cwd=folder, env=OFFLINE, capture_output=True, text=True)
    share_torch(python, folder)
    subprocess.run([*shlex.split(refusal.stderr.partition("Install them with:")[2]), "-qq"], check=True)
    online = {name: value for name, value in OFFLINE.items() if name != "HF_HUB_OFFLINE"}
    subprocess.run([command, "run", "goal=classifier"], cwd=folder, env=online, check=True)
    shutil.move(folder / "my-finetune/results.zip", folder)
    shutil.rmtree(folder / "my-finetune")
    (folder / "new.csv").write_text("message\nMy parcel has not arrived\n")
    subprocess.run(
        [command, "predict", "results.zip", "new.csv", "-o", "a.csv"], cwd=folder, env=OFFLINE, check=True
    )
    [(_, answer, confidence, _)] = list(csv.reader((folder / "a.csv").read_text("utf-8-sig").splitlines()))[
        1:
    ]
    assert answer == "delivery"
    with serving([command, "demo", "results.zip"], folder) as address:
        served = Client(address).predict("My parcel has not arrived", api_name="/predict")
    assert served[:2] == (answer, pytest.approx(float(confidence), abs=2e-4))


def test_from_a_wheel(checkout, python, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-qq", "--no-deps", "-w", tmp_path, checkout], check=True
    )
    shutil.rmtree(checkout)
    pip_install(python, *tmp_path.glob("*.whl"))
    assert_the_command_works(python, tmp_path)
    assert_a_classifier_is_trained_and_used(python, tmp_path)


def test_from_a_git_url(checkout, python, tmp_path):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Copy"]):
        subprocess.run([*git, *arguments], check=True)
    pip_install(python, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    assert_the_command_works(python, tmp_path)
    assert_a_classifier_is_trained_and_used(python, tmp_path)


def test_as_a_space_with_only_its_requirements(checkout, python):
    pip_install(python, "--requirement", checkout / "requirements.txt")
    assert not {"torch", "lora-notebook"} & set(installed_versions(python))
    assert_the_page_gives_a_notebook([python, "app.py"], checkout)


def test_as_a_zerogpu_space_it_reports_its_start_and_asks_for_no_gpu(checkout, tmp_path):
    """The real `spaces` package, against a stand-in for ZeroGPU's scheduler."""
    settings = next(yaml.safe_load_all((checkout / "README.md").read_text(encoding="utf-8")))
    assert settings["python_version"] in ("3.10", "3.12")  # What ZeroGPU offers.
    python = make_environment(tmp_path / "venv", find_python(settings["python_version"]))
    added_by_the_builder = [f"gradio[oauth,mcp]=={settings['sdk_version']}", "spaces"]
    pip_install(python, "--requirement", checkout / "requirements.txt", *added_by_the_builder)
    assert "torch" not in installed_versions(python)
    asked = []

    class Scheduler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Scheduler) as scheduler:
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{scheduler.server_port}"
        variables = {
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": address,
            "NO_PROXY": "127.0.0.1",
        }
        with serving([python, settings["app_file"]], checkout, variables) as page:
            request = {"json": {}, "headers": {"X-Visitor": "ann"}, "timeout": 180, "trust_env": False}
            built = httpx.post(f"{page}page/notebook", **request)
        scheduler.shutdown()
    assert built.content == (tmp_path / "from-checkout/chat.ipynb").read_bytes()
    assert asked == ["/startup-report"]
    shutil.rmtree(tmp_path / "venv")
