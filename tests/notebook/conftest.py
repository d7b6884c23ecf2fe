"""Notebooks run whole and unmodified. Most share one kernel, since importing the libraries takes longest."""

import json
from functools import cache

import pytest

from notebook_builder import build
from tests.support.home import follow_readme, start_home
from tests.support.hub import StandInHub
from tests.support.kernel import Kernel
from tests.support.samples import pairs, recipe_of, write_rows
from tests.support.tiny_media import clip, make_tiny_vision_model, make_tiny_whisper, picture
from tests.support.tiny_models import make_tiny_model

ONE_THREAD = {"OMP_NUM_THREADS": "1"}  # Tiny models lose more to a second thread than they gain.


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("qwen3") is the folder of a tiny random model."""
    return cache(lambda family: str(make_tiny_model(tmp_path_factory.mktemp(family), family)))


@pytest.fixture(scope="session")
def tiny_media(tmp_path_factory):
    """The same for whisper, and for the families that see."""

    @cache
    def make(family):
        folder = tmp_path_factory.mktemp(family)
        return str(
            make_tiny_whisper(folder) if family == "whisper" else make_tiny_vision_model(folder, family)
        )

    return make


@pytest.fixture(scope="package")
def hub():
    with StandInHub() as hub:
        hub.add_user("ada", "hf_ada")
        yield hub


@pytest.fixture(scope="package")
def hub_environment(hub, tmp_path_factory):
    return hub.environment(tmp_path_factory.mktemp("cache")) | ONE_THREAD


@pytest.fixture(scope="package")
def shared_kernel(hub_environment, tmp_path_factory):
    # pip still checks each pin, without walking all their dependencies for every notebook.
    with Kernel(tmp_path_factory.mktemp("kernel"), hub_environment | {"PIP_NO_DEPS": "1"}) as kernel:
        yield kernel


@pytest.fixture
def kernel(shared_kernel, tmp_path):
    """The shared kernel, with no variables, in the test's folder."""
    shared_kernel.execute(f"%reset -f\n__import__('os').chdir({str(tmp_path)!r})")
    # Notebooks collect garbage often, and need not walk the libraries each time.
    shared_kernel.execute("import gc; gc.collect(); gc.freeze(); del gc")
    return shared_kernel


@pytest.fixture(scope="package")
def home(hub_environment):
    with start_home(hub_environment) as process:
        yield process


@pytest.fixture
def at_home(home, tmp_path):
    """at_home("answer('Hi')") is that value in a process that has only results.zip."""
    files = {"image.jpg": picture("green", format="JPEG"), "clip.wav": clip()}

    def value(expression, archive="out/results.zip"):
        return home.submit(follow_readme, tmp_path / archive, expression, files).result()

    return value


@pytest.fixture
def assert_same_at_home(at_home, kernel, tmp_path):
    """For answers to inputs, or for the file that the notebook has answered."""

    def check(inputs=None, file=None, folder="out"):
        if inputs:
            asked = f"answer({inputs!r}, details=True)"
            found, wanted = at_home(asked, f"{folder}/results.zip"), kernel.value(asked)
            assert len(found) == len(inputs) and any(text for text, _, _ in found)
            assert [each[:2] for each in found] == [each[:2] for each in wanted]
            assert [each[2] for each in found] == pytest.approx([each[2] for each in wanted], abs=1e-5)
        if file:
            at_home(
                f"kit.predict_file(answer, {str(file)!r}, {str(tmp_path / 'home.csv')!r})",
                f"{folder}/results.zip",
            )
            assert (tmp_path / "home.csv").read_bytes() == (tmp_path / folder / "answers.csv").read_bytes()

    return check


@pytest.fixture
def short_run(tiny, hub, tmp_path, monkeypatch):
    """short_run({"lora.r": 4}) is the recipe of a few steps with a tiny model."""
    hub.connect(monkeypatch, tmp_path / "app-cache")

    def make(changes=(), family="qwen3", rows=None):
        usual = {
            "model.id": tiny(family),
            "data.source": write_rows(tmp_path / "rows.jsonl", rows or pairs(30)),
            "optimizer.learning_rate": 5e-3,
            "training.max_steps": 4,
            "output.output_dir": "out",
        }
        return recipe_of(usual, dict(changes))

    return make


@pytest.fixture
def notebook(short_run, tmp_path):
    """Builds that recipe's notebook, and returns its path."""
    return lambda *changes, **more: build(short_run(*changes, **more)).save(tmp_path / "notebook.ipynb")[0]


@pytest.fixture
def report(tmp_path):
    return lambda folder="out": json.loads((tmp_path / folder / "report.json").read_text())


@pytest.fixture
def adapter(tmp_path):
    from safetensors.torch import load

    return lambda folder="out": load((tmp_path / folder / "adapter/adapter_model.safetensors").read_bytes())
