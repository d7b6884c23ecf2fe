"""Other notebooks, other people's files and a full disk leave what was saved whole."""

import json
import re
import zipfile
from contextlib import contextmanager
from importlib.metadata import version

import pytest

from tests.support.hosted import StandInPlatform
from tests.support.kernel import CellError, Kernel
from tests.support.samples import ROOT

pytestmark = pytest.mark.model

LEAVE_COLAB = """
del sys.path[0], sys.modules["google"].colab
for name in [name for name in sys.modules if name.startswith(("google.colab", "stand_in_state"))]:
    del sys.modules[name]
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@contextmanager
def full_disk(kernel):
    """No file can grow past 10 kB, which the libraries meet as they would a full disk."""
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({}, resource.RLIM_INFINITY))"
    kernel.execute(limit.format(10_000))
    try:
        yield
    finally:
        kernel.execute(limit.format("resource.RLIM_INFINITY"))


def test_a_second_kernel_is_refused_while_the_first_lives(
    notebook, kernel, hub_environment, report, tmp_path
):
    path = notebook({"training.time_limit_minutes": 1e-6})
    with Kernel(tmp_path, hub_environment | {"PIP_NO_DEPS": "1"}) as first:
        first.run_all(path, until="train")
        saved = contents(tmp_path / "out")
        kernel.load(path)
        kernel.edit("settings", "1e-06", "60")
        with pytest.raises(CellError, match="in use by another notebook"):
            kernel.run_all()
        assert contents(tmp_path / "out") == saved
    kernel.run_all()  # The first was killed, and could not give up its claim.
    assert (report()["resumed_from_step"], report()["finished"]) == (1, True)


def test_on_drive_a_claim_holds_while_its_runtime_lives_and_then_runs_out(
    notebook, hub_environment, tmp_path
):
    colab = StandInPlatform(tmp_path / "colab", "colab")
    path = notebook({"output.storage": "drive", "training.time_limit_minutes": 1e-6})
    environment = hub_environment | colab.environment() | {"PIP_NO_DEPS": "1"}

    def load(kernel):
        kernel.load(path)
        kernel.accept_cpu()
        kernel.cells["checks"] = (
            "import lora_kit.train.lease\nlora_kit.train.lease.LEASE_SECONDS = 6\n" + kernel.cells["checks"]
        )

    with Kernel(tmp_path / "second", environment) as second:
        with Kernel(tmp_path / "first", environment) as first:
            load(first)
            first.run_all(until="train")
            load(second)
            with pytest.raises(CellError, match="in use by another notebook"):
                second.run_all()
        assert "Continuing from step 1" in second.run_all(until="train")


def test_a_long_run_carries_on_when_drive_is_declined(notebook, kernel, report, tmp_path, monkeypatch):
    monkeypatch.setattr("notebook_builder.plan.storage.LONG_RUN_MINUTES", 0)
    monkeypatch.setattr("notebook_builder.plan.storage.DOWNLOAD_GIGABYTES", -1)
    colab = StandInPlatform(tmp_path / "colab", "colab", consent=False)
    changes = {"output.storage": "auto", "hardware.gpu": "T4", "output.merge": True}
    kernel.load(notebook(changes | {"training.max_steps": 1, "quantization.mode": "none"}))
    kernel.accept_cpu()
    kernel.execute(f"import sys; sys.path.insert(0, {str(colab.folder)!r}); import google.colab")
    try:
        shown = kernel.run_all()
        assert "Carrying on without Drive" in shown and "Too large to download" in shown
        assert [call for call in colab.calls if "secret" not in call] == ["mount", "download results.zip"]
        assert json.loads(zipfile.ZipFile(colab.downloaded).read("report.json")) == report()
        colab.set({}, consent=True)
        kernel.run("drive")
        kernel.run("download")
    finally:
        kernel.execute(LEAVE_COLAB)
    [copy] = colab.my_drive.glob("out-*/merged")
    assert contents(copy) == contents(tmp_path / "out/merged")


def test_a_checkpoint_that_this_run_did_not_write_is_left_alone(notebook, kernel, report, tmp_path):
    kernel.run_all(notebook({"training.time_limit_minutes": 1e-6, "training.save_steps": 1}), until="train")
    for step in (3, 500):
        (foreign := tmp_path / f"out/checkpoint-{step}").mkdir()
        (foreign / "adapter_model.safetensors").write_text(f"weights of step {step}")
    kernel.edit("settings", "1e-06", "60")
    shown = kernel.run_all()
    assert (report()["resumed_from_step"], report()["steps"]) == (1, 4)
    assert (foreign / "adapter_model.safetensors").read_text() == "weights of step 500"
    [in_the_way] = (tmp_path / "out/earlier").glob("*/checkpoint-3/adapter_model.safetensors")
    assert in_the_way.read_text() == "weights of step 3"
    assert "checkpoint-3 was not this run's" in shown


def test_a_full_disk_leaves_the_zip_whole(notebook, kernel, tmp_path):
    kernel.run_all(notebook(), until="save")
    saved = contents(tmp_path / "out")
    with full_disk(kernel), pytest.raises(CellError) as refusal:
        kernel.run("save")
    assert zipfile.ZipFile(tmp_path / "out/adapter.zip").testzip() is None
    assert contents(tmp_path / "out") == saved
    assert refusal.match(r"adapter\.zip could not be written.*disk is full")


def test_a_full_disk_during_a_checkpoint_is_named_and_the_run_goes_on_later(
    notebook, kernel, report, tmp_path
):
    changes = {"training.time_limit_minutes": 1e-6, "training.save_steps": 2, "training.packing": False}
    kernel.run_all(notebook(changes), until="train")
    saved = contents(tmp_path / "out")
    kernel.edit("settings", "1e-06", "60")
    kernel.run("settings")
    with (
        full_disk(kernel),
        pytest.raises(CellError, match=r"checkpoint-2 could not be written.*disk is full"),
    ):
        kernel.run("train")
    assert contents(tmp_path / "out") == saved
    kernel.run_all()
    assert (report()["resumed_from_step"], report()["steps"]) == (1, 4)


@pytest.mark.parametrize("folder", ["notes", "notes/out"])
def test_an_output_folder_that_is_a_file_stops_before_the_model_loads(notebook, kernel, tmp_path, folder):
    path = notebook({"output.output_dir": folder})
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(CellError, match="notes is a file"):
        kernel.run_all(path, until="checks")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_run_that_the_first_release_left_half_done_is_kept_whole(notebook, kernel, tiny, report, tmp_path):
    kernel.load(ROOT / "tests/release/version_1/built.ipynb")
    kernel.edit("settings", '"HuggingFaceTB/SmolLM2-135M-Instruct"', repr(tiny("qwen3")))
    kernel.edit("settings", "ticket-router", "out")
    # Its own pins would replace the libraries under the other tests.
    kernel.cells["install"] = re.sub(
        r"(\w+)==[\d.]+", lambda pin: f"{pin[1]}=={version(pin[1])}", kernel.cells["install"]
    )
    kernel.edit("train", "save_every_minutes=SAVE_EVERY_MINUTES", "time_limit_minutes=1e-6")
    kernel.run_all(until="train")
    half_done = contents(tmp_path / "out")
    assert any(path.parts[0] == "checkpoint-1" for path in half_done)

    kernel.execute("%reset -f")
    shown = kernel.run_all(notebook())
    [earlier] = (tmp_path / "out/earlier").iterdir()
    assert contents(earlier) == half_done
    assert f"The old is in {earlier.relative_to(tmp_path)}" in shown
    assert report()["finished"]
