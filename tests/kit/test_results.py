"""What is kept of a run when its runtime ends."""

import os
import shutil
import zipfile

import pytest

from lora_kit.export.hub_repositories import claim_repository, identify_project
from lora_kit.export.hub_storage import upload_exports
from lora_kit.export.results import copy_exports_to_drive, zip_results
from lora_kit.runtime.hosts import mount_drive_if_allowed
from lora_kit.runtime.library import library_files
from lora_kit.train.drive_folder import folder_for_exports, folder_on_drive_if_possible
from tests.kit.hub_fixtures import enter_platform_fixture, hub_fixture  # noqa: F401
from tests.kit.test_hub_storage import read, write

RESULTS = {"adapter/adapter_config.json", "report.json", "README.md", "answers.csv", "answers.xlsx"}
OTHERS = {"checkpoint-4/optimizer.pt", "earlier/abc/answers.csv", "adapter.zip", "merged/model.safetensors"}
OTHERS |= {"questions.csv", "answers-1234abcd.csv"}  # An earlier project left these.


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(
        tmp_path / "out", {name: name for name in RESULTS | OTHERS} | {"run.json": '{"identity": "abc"}'}
    )


@pytest.fixture
def full_drive(monkeypatch):
    usage = shutil.disk_usage(".")
    return lambda: monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1))


def test_the_zip_holds_the_results_and_the_exports_that_are_named(folder):
    assert set(zipfile.ZipFile(zip_results(folder)).namelist()) == RESULTS | {*library_files()}
    with_export = zipfile.ZipFile(zip_results(folder, ["merged"]))
    assert set(with_export.namelist()) == RESULTS | {"merged/model.safetensors", *library_files()}


def test_a_run_goes_to_drive_where_that_can_take_it(folder, enter_platform, full_drive):
    assert folder_on_drive_if_possible(mount_drive_if_allowed(), "out", 100).resolve() == folder
    colab = enter_platform("colab")
    my_drive = mount_drive_if_allowed()
    assert folder_on_drive_if_possible(my_drive, "out", 100) == my_drive / "out"
    assert read(colab.my_drive / "out") == read(folder), "the run that began without Drive goes on"
    assert folder_for_exports(my_drive / "out", "out", 100) == my_drive / "out"
    full_drive()
    assert folder_on_drive_if_possible(my_drive, "out", 100) == my_drive / "out"
    assert folder_for_exports(my_drive / "out", "out", 100).resolve() == folder
    assert folder_on_drive_if_possible(my_drive, "new", 100).resolve() == folder.with_name("new")


def test_a_large_export_is_copied_to_drive_and_nothing_is_asked_at_the_end(
    folder, enter_platform, full_drive, capsys
):
    colab = enter_platform("colab")
    copy_exports_to_drive(folder, ["merged"], None, "abc")
    assert "allow Drive" in capsys.readouterr().out
    assert colab.calls == []
    copy_exports_to_drive(folder, ["merged"], my_drive := mount_drive_if_allowed(), "abc")
    assert read(colab.my_drive) == {"out-abc/merged/model.safetensors": b"merged/model.safetensors"}
    assert colab.calls[-1] == "flush"
    full_drive()
    copy_exports_to_drive(folder, ["merged"], my_drive, "abc")
    assert "Make room" in capsys.readouterr().out


def test_a_large_export_goes_to_a_private_repository(folder, hub):
    os.environ["HF_TOKEN"] = "hf_ada"
    upload_exports(folder, ["merged"], "out", "first")
    (folder / "merged/model.safetensors").write_text("another model")
    upload_exports(folder, ["merged"], "out", "second")
    assert hub.files("ada/out-merged")["model.safetensors"] == b"merged/model.safetensors"
    assert hub.files("ada/out-merged-2")["model.safetensors"] == b"another model"
    assert hub.repo("ada/out-merged").private


def test_a_project_finds_its_own_repository_and_takes_no_others(folder, hub):
    os.environ["HF_TOKEN"] = "hf_ada"
    hub.add_model("ada/out", folder / "merged")  # Public, and from elsewhere.
    before, rows = hub.files("ada/out"), [{"text": "a"}, {"text": "b"}]
    projects = [identify_project("base", "sft", each) for each in (rows, rows[:1], rows[::-1])]
    claimed = [claim_repository("out", project, private=True) for project in projects]
    assert claimed == ["ada/out-2", "ada/out-3", "ada/out-2"]
    assert hub.files("ada/out") == before
    assert claim_repository("out-2", projects[1], private=True, named=True) == "ada/out-2"
    assert claim_repository("out", projects[0], private=True) == "ada/out-4"
