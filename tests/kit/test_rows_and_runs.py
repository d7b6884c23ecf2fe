from unittest.mock import Mock

import pytest

from lora_kit.runtime.runtime import prepare_runtime
from lora_kit.train.identity import identify_run
from lora_kit.train.output_folder import check_output_folder
from lora_kit.train.runs import Run
from tests.data.rows import as_split
from tests.support.tiny_models import make_tiny_model


def texts(values):
    return [{"text": str(value)} for value in values]


def split(rows, seed):
    return as_split(rows, seed=seed)


@pytest.mark.parametrize(("rows", "held"), [(19, 0), (20, 2), (995, 99), (5000, 200)])
def test_a_tenth_is_held_out(rows, held):
    training, held_out = split(texts(range(rows)), seed=1)
    assert len(held_out) == held
    assert sorted(int(row["text"]) for row in training + held_out) == list(range(rows))


def test_the_seed_decides_which():
    assert split(texts(range(50)), 1) == split(texts(range(50)), 1) != split(texts(range(50)), 2)


def test_no_held_out_row_occurs_in_training(capsys):
    training, held_out = split(texts([*range(20)] * 3), 0)
    assert (len(training), len(held_out)) == (42, 6)
    assert not any(row in training for row in held_out)
    assert "Left out 12 copies" in capsys.readouterr().out
    assert split(texts([1] * 30), 0) == (texts([1] * 30), [])


@pytest.mark.model
def test_identity_follows_what_decides_the_result(tmp_path):
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import TrainerCallback
    from trl import SFTConfig, SFTTrainer

    from lora_kit.train.callbacks import SaveEvery

    model = str(make_tiny_model(tmp_path / "model", "qwen3"))

    def identity(train=(5, 6), held_out=(7,), r=4, callbacks=None, **settings):
        train, held_out = (
            Dataset.from_list([{"input_ids": [n, n], "labels": [n, n]} for n in ids])
            for ids in (train, held_out)
        )
        config = SFTConfig(**{"output_dir": str(tmp_path), "use_cpu": True, "bf16": False} | settings)
        more = {"eval_dataset": held_out, "peft_config": LoraConfig(r=r), "callbacks": callbacks}
        return identify_run(SFTTrainer(model, config, train_dataset=train, **more))

    elsewhere = {"output_dir": str(tmp_path / "other"), "logging_steps": 5, "callbacks": [SaveEvery(1)]}
    assert identity() == identity(**elsewhere)
    changes = [{}, {"learning_rate": 1}, {"weight_decay": 0.5}, {"r": 8}, {"train": (5, 8)}]
    changes += [{"train": (5,), "held_out": (6, 7)}, {"callbacks": [type("Mine", (TrainerCallback,), {})()]}]
    assert len({identity(**change) for change in changes}) == len(changes)


def opened(folder, identity="a"):
    run = Run(folder)
    run.open(identity)
    return run


def save_checkpoint(run, step, sealed=True):
    (folder := run.folder / f"checkpoint-{step}").mkdir()
    (folder / "weights").write_text("abc")
    run.progress["steps"] = step
    if sealed:
        run.seal(folder)


def test_a_checkpoint_without_its_seal_or_with_a_changed_byte_is_passed_over(tmp_path):
    run = opened(tmp_path)
    for step in (2, 10, 30):
        save_checkpoint(run, step, sealed=step < 30)
    run = opened(tmp_path)
    assert (run.resume_point, run.progress["steps"]) == (tmp_path / "checkpoint-10", 10)
    (tmp_path / "checkpoint-10/weights").write_text("abd")
    run = opened(tmp_path)
    assert (run.resume_point, run.progress["steps"]) == (tmp_path / "checkpoint-2", 2)
    assert (tmp_path / "checkpoint-30/weights").exists(), "it may not be this run's"


def test_a_read_error_costs_no_checkpoint(tmp_path, monkeypatch):
    save_checkpoint(opened(tmp_path), 1)
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.read_text", Mock(side_effect=OSError("Input/output error")))
        with pytest.raises(OSError, match="Input/output"):
            opened(tmp_path)
    assert opened(tmp_path).resume_point == tmp_path / "checkpoint-1"


def test_the_users_own_files_and_the_model_are_never_moved(tmp_path):
    (tmp_path / "checkpoint-notes.txt").write_text("stays")
    check_output_folder(tmp_path, "some/model")
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(RuntimeError, match=r"README\.md is not from an earlier run"):
        check_output_folder(tmp_path, "some/model")
    (tmp_path / "README.md").unlink()
    opened(tmp_path, "a")
    (tmp_path / "merged").mkdir()
    (tmp_path / "merged" / "config.json").write_text("{}")
    with pytest.raises(RuntimeError, match="The model is inside"):
        check_output_folder(tmp_path, str(tmp_path / "merged"))
    opened(tmp_path, "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint-notes.txt", "earlier", "run.json"]


def test_a_failed_install_and_a_stale_import_say_what_to_do(monkeypatch):
    import tokenizers

    with pytest.raises(RuntimeError, match=r"install failed: pyarrow should be 0\.1"):
        prepare_runtime("pyarrow==0.1")
    monkeypatch.setattr(tokenizers, "__version__", "0.1")
    with pytest.raises(RuntimeError, match=r"tokenizers was loaded before.*Restart session"):
        prepare_runtime("")
