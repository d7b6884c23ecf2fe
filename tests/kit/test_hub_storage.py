import json
import os
import shutil

import pytest

from lora_kit.export.hub_storage import download_run, push_folder, upload_checkpoint
from lora_kit.runtime.access import check_write_access
from tests.kit.hub_fixtures import hub_fixture  # noqa: F401
from tests.support.tiny_models import make_tiny_model

REPO = "ada/run"


@pytest.fixture(autouse=True)
def output(hub, tmp_path):
    os.environ["HF_TOKEN"] = "hf_ada"
    check_write_access(REPO, private=True)
    return write(tmp_path / "output", {"run.json": "first run", "samples.json": "my rows"})


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def read(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def save(output, step, weights="weights", extra=("run.json",)):
    state = {"global_step": step}
    files = {"adapter_model.safetensors": f"{weights} {step}", "trainer_state.json": json.dumps(state)}
    return upload_checkpoint(REPO, output, write(output / f"checkpoint-{step}", files), extra)


def top_level(hub):
    return {name.split("/")[0] for name in hub.files(REPO)} - {".gitattributes"}


def test_the_newest_two_checkpoints_stay_with_no_history(hub, output):
    assert all(save(output, step) for step in (8, 9, 10, 100))
    assert top_level(hub) == {"checkpoint-10", "checkpoint-100", "run.json"}
    assert len(hub.repo(REPO).commits) == 1
    assert sum("/commit/" in request.path for request in hub.requests) == 4
    assert sum(request.method == "PUT" for request in hub.requests) == 4, "no weights are sent twice"


def test_paths_may_be_relative_to_the_working_folder(hub, output, monkeypatch):
    monkeypatch.chdir(output.parent)
    write(output, {"checkpoint-1/optimizer.pt": "state"})
    assert upload_checkpoint(REPO, "output", "output/checkpoint-1", ["output/run.json"])
    assert top_level(hub) == {"checkpoint-1", "run.json"}


def test_a_new_run_is_not_mixed_with_the_one_before_which_can_be_kept(hub, output):
    write(output, {"before.json": "old baseline"})
    for step in (1, 50):
        save(output, step, extra=["run.json", "before.json"])
    earlier = output.rename(output.with_name("moved"))
    write(output, {"run.json": "second run"})
    earlier.rename(output / "earlier")
    save(output, 2, weights="new", extra=["run.json", "before.json", "earlier/checkpoint-50"])
    save(output, 3, weights="new")
    assert top_level(hub) == {"checkpoint-2", "checkpoint-3", "earlier", "run.json"}
    assert hub.files(REPO)["run.json"] == b"second run"
    assert hub.files(REPO)["earlier/checkpoint-50/adapter_model.safetensors"] == b"weights 50"


@pytest.mark.parametrize(("status", "route"), [(500, "/commit/"), (403, "/preupload/"), (401, "")])
def test_a_failed_upload_warns_changes_nothing_and_is_made_up_for(hub, output, capsys, status, route):
    save(output, 1)
    before = hub.files(REPO)
    hub.fail(status, route)
    assert not save(output, 2)
    assert "checkpoint-2 did not reach the Hub. Training goes on" in capsys.readouterr().out
    assert hub.files(REPO) == before
    hub.recover()
    assert save(output, 3)
    assert top_level(hub) == {"checkpoint-2", "checkpoint-3", "run.json"}


def test_a_failed_squash_still_counts_as_saved(hub, output, capsys):
    hub.fail(500, "super-squash")
    assert save(output, 1)
    assert "still take up storage" in capsys.readouterr().out


def test_a_published_models_history_is_not_squashed(hub, output, tmp_path):
    published = hub.add_model(REPO, write(tmp_path / "old", {"adapter_config.json": "{}"}), private=True)
    assert save(output, 1)
    assert published in hub.repo(REPO).commits


def test_a_fresh_runtime_gets_the_run_back(output, tmp_path):
    fresh = tmp_path / "fresh"
    assert not download_run(REPO, fresh), "an empty repository is fine"
    for step in (1, 2):
        save(output, step)
    assert download_run(REPO, fresh)
    (output / "samples.json").unlink()
    assert read(fresh) == read(output)


def test_a_runtime_with_a_run_of_its_own_is_left_alone(output):
    save(output, 1)
    shutil.rmtree(output / "checkpoint-1")
    before = read(write(output, {"run.json": "second run"}))
    assert not download_run(REPO, output)
    assert read(output) == before


def test_a_broken_download_stops_and_leaves_nothing_half_done(hub, output, tmp_path):
    save(output, 1)
    hub.fail(403, "resolve/.*safetensors")
    with pytest.raises(RuntimeError, match="starting over would replace them"):
        download_run(REPO, tmp_path / "fresh")
    assert read(tmp_path / "fresh") == {}
    hub.recover()
    assert download_run(REPO, tmp_path / "fresh")


def test_a_push_holds_the_model_and_its_card_and_nothing_else(hub, output, capsys):
    model = dict.fromkeys(["adapter_config.json", "adapter_model.safetensors", "chat_template.jinja"], "{}")
    private = dict.fromkeys(["train.jsonl", "report.json", "vocabulary.csv", "old/config.json"], "my rows")
    write(output / "adapter", model | private | {"README.md": "PEFT's blank card"})
    write(output, {"README.md": "---\nlicense: mit\n---\nThe card"})
    assert push_folder(REPO, output / "adapter", output / "README.md") == f"{hub.url}/{REPO}"
    assert top_level(hub) == {*model, "README.md", "lora_kit"}
    assert hub.files(REPO)["README.md"].endswith(b"The card")
    assert not any(b"my rows" in request.body or b"bXkgcm93cw" in request.body for request in hub.requests)
    assert "train.jsonl" in capsys.readouterr().out


def test_a_refused_or_empty_push_says_what_to_do(output):
    card = write(output, {"README.md": "The card"}) / "README.md"
    with pytest.raises(RuntimeError, match="holds no weights"):
        push_folder(REPO, output / "adapter", card)
    write(output / "adapter", {"adapter_model.safetensors": "weights"})
    os.environ["HF_TOKEN"] = "hf_ada_read"
    with pytest.raises(RuntimeError, match=r"(?s)The model is still in .*403"):
        push_folder(REPO, output / "adapter", card)


@pytest.mark.model
def test_a_merged_model_replaces_an_earlier_adapter_and_loads_from_the_hub(hub, output):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    card = write(output, {"README.md": "The card"}) / "README.md"
    write(output / "adapter", {"adapter_config.json": "{}", "adapter_model.safetensors": "weights"})
    push_folder(REPO, output / "adapter", card)
    merged = make_tiny_model(output / "merged", "llama3_2")
    push_folder(REPO, merged, card)
    assert top_level(hub) == {*read(merged), "README.md", "lora_kit"}
    assert AutoTokenizer.from_pretrained(REPO).chat_template
    pushed, local = (AutoModelForCausalLM.from_pretrained(source) for source in (REPO, merged))
    assert pushed.lm_head.weight.equal(local.lm_head.weight)
