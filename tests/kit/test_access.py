import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download, snapshot_download

from lora_kit.runtime.access import (
    check_dataset_access,
    check_file_access,
    check_model_access,
    check_write_access,
)
from lora_kit.runtime.disk import check_disk_space
from lora_kit.runtime.hosts import find_secret, hosted_platform, mount_drive
from lora_kit.runtime.hub import (
    connect_to_hub,
    count_bytes_to_download,
    pin_revision,
    start_download,
)
from tests.kit.hub_fixtures import enter_platform_fixture, hub_fixture  # noqa: F401
from tests.support.hosted import StandInPlatform
from tests.support.tiny_models import make_tiny_model

SHARDS = {"model-00001-of-00002.safetensors": 3000, "model-00002-of-00002.safetensors": 500}
OTHER_FORMATS = {"consolidated.safetensors": 3500, "pytorch_model.bin": 3500, "onnx/model.safetensors": 900}


def bytes_to_download(model_id, revision=None):
    check_model_access(model_id, revision)
    return count_bytes_to_download(model_id, revision)


@pytest.fixture(autouse=True)
def model_folder(hub, tmp_path):
    folder = tmp_path / "model"
    (folder / "onnx").mkdir(parents=True)
    (folder / "config.json").write_text("{}")
    index = {"weight_map": {f"layer.{at}": name for at, name in enumerate(SHARDS)}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    for name, size in (SHARDS | OTHER_FORMATS).items():
        (folder / name).write_bytes(b"w" * size)
    for name, access in {"org/open": {}, "org/gated": {"gated": True}, "ada/own": {"private": True}}.items():
        hub.add_model(name, folder, **access)
        hub.add_dataset(name, {"train": [{"text": "a row"}]}, **access)
    return folder


def refusal(check, *arguments):
    with pytest.raises(RuntimeError) as caught:
        check(*arguments)
    error = caught.value
    assert error.__context__ is None or error.__suppress_context__, "one plain message, not a chain"
    assert "hf_" not in str(error), "a token is never printed"
    return str(error)


@pytest.mark.parametrize("name", ["colab", "kaggle"])
def test_secrets_come_from_the_environment_then_the_platform(name, enter_platform):
    assert (hosted_platform(), find_secret("SOME_KEY")) == (None, None)
    platform = enter_platform(name, {"SOME_KEY": " stored\n"})
    assert hosted_platform() == name
    os.environ["SOME_KEY"] = "exported"
    assert (find_secret("SOME_KEY"), platform.calls) == ("exported", [])
    del os.environ["SOME_KEY"]
    assert (find_secret("SOME_KEY"), find_secret("OTHER_KEY")) == ("stored", None)
    platform.set({"SOME_KEY": "stored"}, consent=False)
    assert find_secret("SOME_KEY") is None


def test_only_the_missing_weights_of_one_format_are_counted(hub, model_folder):
    assert bytes_to_download("org/open", "main") == 3500
    hf_hub_download("org/open", "model-00001-of-00002.safetensors")
    assert bytes_to_download("org/open", None) == 500
    assert not any(request.token for request in hub.requests)
    hub.stop()
    assert bytes_to_download(str(model_folder), None) == 0


@pytest.mark.parametrize("name", ["colab", "kaggle"])
@pytest.mark.parametrize(
    ("check", "kind"), [(check_model_access, "model"), (check_dataset_access, "dataset")]
)
def test_the_secret_is_read_only_once_refused_and_downloads_then_use_it(name, check, kind, enter_platform):
    platform = enter_platform(name, {"HF_TOKEN": "hf_ada_read"})
    check("org/open")
    assert platform.calls == []
    for repo_id in ("org/gated", "ada/own", "org/open"):
        check(repo_id)
    assert platform.calls == ["secret HF_TOKEN"]
    assert os.environ["HF_TOKEN"] == "hf_ada_read"
    assert len(list(Path(snapshot_download("org/gated", repo_type=kind)).iterdir())) > 1


@pytest.mark.parametrize(("check", "prefix"), [(check_model_access, ""), (check_dataset_access, "datasets/")])
@pytest.mark.parametrize(
    ("repo_id", "token", "cause"),
    [
        ("org/gated", "", "is gated, and no token was found"),
        ("org/gated", "hf_expired", "invalid or expired"),
        ("org/gated", "hf_“pasted”", "invalid or expired"),
        ("org/gated", "hf_bob", "not approved"),
        ("org/none", "", "does not exist, or is private and no token"),
        ("org/none", "hf_bob", "does not exist, or your token may not see it"),
        ("ada/own", "hf_bob", "does not exist, or your token may not see it"),
    ],
)
def test_each_refusal_names_its_cause_and_a_link(check, prefix, repo_id, token, cause):
    os.environ["HF_TOKEN"] = token
    message = refusal(check, repo_id)
    assert cause in message
    assert f"huggingface.co/{'settings/tokens' if 'invalid' in cause else prefix + repo_id}" in message


@pytest.mark.parametrize(("name", "place"), [("colab", "key icon"), ("kaggle", "Add-ons")])
def test_advice_fits_the_platform_and_following_it_works(name, place, enter_platform):
    platform = enter_platform(name)
    assert place in refusal(check_model_access, "org/gated")
    platform.set({"HF_TOKEN": "hf_ada"})
    assert bytes_to_download("org/gated") == 3500


def test_a_login_counts_as_a_token(enter_platform):
    platform = enter_platform("colab")
    Path(constants.HF_TOKEN_PATH).parent.mkdir(exist_ok=True)
    Path(constants.HF_TOKEN_PATH).write_text("hf_ada")
    assert bytes_to_download("org/gated") == 3500
    assert platform.calls == []


def test_an_expired_token_does_not_spoil_an_open_download():
    os.environ["HF_TOKEN"] = "hf_expired"
    check_model_access("org/open")
    assert Path(hf_hub_download("org/open", "config.json")).read_text() == "{}"


def test_a_wrong_revision_id_or_kind_of_repository_is_named(hub, model_folder):
    hub.add_model("org/open", model_folder, revision="refs/pr/1")
    assert bytes_to_download("org/open", "refs/pr/1") == 3500
    assert "no revision 'v9'" in refusal(check_model_access, "org/open", "v9")
    for check in (check_model_access, check_dataset_access):
        assert "neither a folder" in refusal(check, "/no/such/folder")
    (model_folder / "config.json").unlink()
    hub.add_model("org/adapter", model_folder)
    assert "no config.json" in refusal(check_model_access, "org/adapter")


@pytest.mark.parametrize("status", [429, 503, None])
def test_an_outage_is_not_blamed_on_the_user_and_a_whole_cached_model_passes(hub, status, capsys):
    snapshot_download("org/open")
    snapshot_download("org/gated", token="hf_ada", ignore_patterns="*00002-of*")
    hub.fail(status) if status else hub.stop()
    assert bytes_to_download("org/open") == 0
    assert "copy of org/open on this disk" in capsys.readouterr().out
    assert "could not be reached" in refusal(check_model_access, "org/gated")
    assert "could not be reached" in refusal(check_write_access_with("hf_ada"), "new")


def check_write_access_with(token):
    os.environ["HF_TOKEN"] = token
    return lambda repo_id, private=True: check_write_access(repo_id, private)


def test_a_cached_data_set_passes_an_outage(hub, tmp_path, capsys):
    import datasets

    hub.add_dataset("org/MyRows", {"train": [{"text": "a row"}]})
    with pytest.MonkeyPatch.context() as patch:
        hub.connect(patch, tmp_path / "cache")
        datasets.load_dataset("org/MyRows")
        hub.stop()
        check_dataset_access("org/MyRows")
        assert "copy of org/MyRows on this disk" in capsys.readouterr().out
        assert "could not be reached" in refusal(check_dataset_access, "org/open")


def test_a_mirror_without_the_access_route_is_no_obstacle(hub):
    hub.fail(403, "auth-check")
    check_dataset_access("org/open")
    assert bytes_to_download("org/open") == 3500


def test_write_access_creates_the_repository_and_can_be_checked_again(hub):
    check = check_write_access_with("hf_ada")
    assert [check("new"), check("ada/new"), check("lab/shown", False)] == ["ada/new", "ada/new", "lab/shown"]
    assert (hub.repo("ada/new").private, hub.repo("lab/shown").private) == (True, False)
    assert check("own", False) == "ada/own"
    assert hub.repo("ada/own").private, "a private repository is never opened up"
    assert "is public" in refusal(check, "lab/shown")


@pytest.mark.parametrize(
    ("token", "repo_id", "cause"),
    [
        ("", "new", "No token was found"),
        ("hf_expired", "new", "invalid or expired"),
        ("hf_ada_read", "own", "can only read"),
        ("hf_ada", "bob/new", "one of yours (ada, lab)"),
        ("hf_ada", "org/open", "one of yours (ada, lab)"),
        ("hf_ada", "my model!", "letters, digits"),
    ],
)
def test_write_refusals(token, repo_id, cause):
    assert cause in refusal(check_write_access_with(token), repo_id, False)


def test_a_replaced_secret_is_picked_up_without_a_restart(enter_platform):
    platform = enter_platform("colab", {"HF_TOKEN": "hf_ada_read"})
    check_model_access("org/gated")
    assert "can only read" in refusal(check_write_access, "new", True)
    platform.set({"HF_TOKEN": "hf_ada"})
    assert check_write_access("new", True) == "ada/new"
    assert os.environ["HF_TOKEN"] == "hf_ada"


def test_disk_space_is_checked_for_a_folder_not_yet_made(tmp_path):
    folder = tmp_path / "not" / "yet"
    check_disk_space(folder, 1000)
    assert "GB free" in refusal(check_disk_space, folder, shutil.disk_usage(tmp_path).total + 1)
    assert not folder.exists()


def test_drive_mounts_on_colab_with_consent(enter_platform, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Only Colab" in refusal(mount_drive)
    platform = enter_platform("colab", consent=False)
    assert "allow everything" in refusal(mount_drive)
    platform.set({})
    assert mount_drive().resolve() == platform.my_drive


def test_drive_is_refused_on_kaggle_although_it_has_colabs_module(enter_platform):
    platform = enter_platform("kaggle")
    assert "Only Colab" in refusal(mount_drive)
    assert platform.calls == []


@pytest.mark.model
def test_an_open_model_and_data_set_load_on_colab_without_its_secret_dialog(hub, tmp_path):
    hub.add_model("org/tiny", make_tiny_model(tmp_path / "tiny", "qwen3_2507"))
    colab = StandInPlatform(tmp_path / "colab", "colab", {"HF_TOKEN": "hf_ada"})
    code = """
import builtins
builtins.get_ipython = lambda: "<google.colab._shell.Shell>"  # how huggingface_hub recognises Colab
import huggingface_hub.utils._runtime
del builtins.get_ipython
from lora_kit.runtime.access import check_dataset_access, check_model_access
from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer

check_model_access("org/tiny", "main")
check_dataset_access("org/open")
AutoTokenizer.from_pretrained("org/tiny")
AutoModelForCausalLM.from_pretrained("org/tiny")
load_dataset("org/open")
list(load_dataset("org/open", split="train", streaming=True))

from stand_in_state import call
call("loaded")
huggingface_hub.get_token()
"""
    environment = os.environ | colab.environment()
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    # The last line shows that the stand-in would have noticed.
    assert colab.calls == ["loaded", "secret HF_TOKEN"]


def test_a_private_adapter_is_fetched_with_the_notebooks_secret(hub, enter_platform, tmp_path):
    from lora_kit.train.adapters import fetch_adapter

    (folder := tmp_path / "adapter").mkdir()
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    (folder / "adapter_model.safetensors").write_text("weights")
    hub.add_model("ada/adapter", folder, private=True)
    assert "private and no token was found" in refusal(
        check_file_access, "ada/adapter", "adapter_config.json"
    )
    assert "has no adapter_config.json" in refusal(check_file_access, "org/open", "adapter_config.json")
    assert "neither a folder here" in refusal(check_file_access, "/no/such/adapter", "adapter_config.json")
    enter_platform("colab", {"HF_TOKEN": "hf_ada"})
    check_file_access("ada/adapter", "adapter_config.json")
    assert (fetch_adapter("ada/adapter") / "adapter_model.safetensors").read_text() == "weights"


def test_the_download_counts_only_on_the_disk_that_it_goes_to(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(RuntimeError, match="GB free"):
        check_disk_space(tmp_path / "out", 1, download=1e18)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "/dev/cache")
    check_disk_space(tmp_path / "out", 1, download=1e18)


@pytest.mark.parametrize("name", ["colab", "kaggle"])
def test_connecting_sends_the_secret_for_an_open_model(name, hub, enter_platform):
    enter_platform(name, {"HF_TOKEN": "hf_bob"})
    connect_to_hub()
    assert count_bytes_to_download("org/open", pin_revision("org/open", "main")) == 3500
    assert {request.token for request in hub.requests} == {"hf_bob"}


def test_connecting_keeps_a_login(hub, enter_platform):
    enter_platform("colab")
    Path(constants.HF_TOKEN_PATH).parent.mkdir(exist_ok=True)
    Path(constants.HF_TOKEN_PATH).write_text("hf_ada")
    connect_to_hub()
    assert pin_revision("ada/own", "main").resolved == hub.repo("ada/own").refs["main"]


def test_an_expired_token_is_still_named_where_one_is_needed():
    os.environ["HF_TOKEN"] = "hf_expired"
    connect_to_hub()
    assert "invalid or expired" in refusal(check_model_access, "org/gated")
    assert "invalid or expired" in refusal(check_write_access, "new", True)
    assert bytes_to_download("org/open") == 3500


@pytest.mark.parametrize(
    ("headers", "waits"), [({"RateLimit": '"api";r=0;t=240'}, 241), ({"Retry-After": "30"}, 31), ({}, 11)]
)
def test_a_429_is_waited_out_for_as_long_as_it_says(hub, monkeypatch, headers, waits):
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    os.environ["HF_TOKEN"] = "hf_ada"
    connect_to_hub()
    hub.fail(429, "repos/create", times=2, headers=headers)
    assert check_write_access("new", True) == "ada/new"
    assert slept == [waits, waits]


def test_a_pinned_model_is_found_on_the_disk_when_the_hub_is_out_of_reach(hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    connect_to_hub()
    commit = pin_revision("org/open", "main").resolved
    hub.stop()
    assert pin_revision("org/open", "main").resolved == commit
    assert count_bytes_to_download("org/open", "main") == 0
    assert "could not be reached" in refusal(pin_revision, "org/gated", "main")


def test_pinning_names_a_closed_or_misspelt_model():
    assert "is gated" in refusal(pin_revision, "org/gated", "main")
    assert "A private one needs a token" in refusal(pin_revision, "ada/own", "main")


def test_a_new_download_ends_the_one_before_it(monkeypatch):
    fetched, began, go_on = [], threading.Event(), threading.Event()

    def fetch(model, name, revision):
        fetched.append(name)
        began.set()
        go_on.wait(60)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    first = start_download("org/old", "main", ["old-1", "old-2"])
    began.wait(60)
    second = start_download("org/new", "main", ["new-1", "new-2"])
    go_on.set()
    for thread in (first, second):
        thread.join()
    assert fetched == ["old-1", "new-1", "new-2"]
