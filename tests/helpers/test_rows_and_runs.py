from unittest.mock import Mock

import pytest

from notebook_builder.helpers.metrics.results import judge_run
from notebook_builder.helpers.platform.runtime import prepare_runtime
from notebook_builder.helpers.reading.rows import hold_out
from notebook_builder.helpers.training.runs import Run, check_output_folder, identify_run


def texts(values):
    return [{"text": str(value)} for value in values]


@pytest.mark.parametrize(("rows", "held"), [(19, 0), (20, 2), (995, 99), (5000, 200)])
def test_a_tenth_is_held_out(rows, held):
    training, held_out = hold_out(texts(range(rows)), seed=1)
    assert len(held_out) == held
    assert sorted(int(row["text"]) for row in training + held_out) == list(range(rows))


def test_the_seed_decides_which():
    assert hold_out(texts(range(50)), 1) == hold_out(texts(range(50)), 1) != hold_out(texts(range(50)), 2)


def test_no_held_out_row_occurs_in_training(capsys):
    training, held_out = hold_out(texts([*range(20)] * 3), 0)
    assert (len(training), len(held_out)) == (42, 6)
    assert not any(row in training for row in held_out)
    assert "Left out 12 copies" in capsys.readouterr().out
    assert hold_out(texts([1] * 30), 0) == (texts([1] * 30), [])


def test_identity_follows_what_decides_the_result():
    identity = identify_run("m", {"lr": 1, "logging_steps": 1}, [{"ids": [1]}], [])
    assert identity == identify_run("m", {"logging_steps": 5, "lr": 1}, [{"ids": [1]}], [])
    assert identity != identify_run("m", {"lr": 2}, [{"ids": [1]}], [])
    assert identity != identify_run("m", {"lr": 1}, [], [{"ids": [1]}])


def test_a_checkpoint_without_its_seal_or_with_a_changed_byte_is_passed_over(tmp_path):
    run = Run(tmp_path, "a")
    for step in (2, 10, 30):
        (tmp_path / f"checkpoint-{step}").mkdir()
        (tmp_path / f"checkpoint-{step}/weights").write_text("abc")
        if step < 30:
            run.seal(tmp_path / f"checkpoint-{step}", {"steps": step})
    assert run.newest_whole() == (tmp_path / "checkpoint-10", {"steps": 10})
    (tmp_path / "checkpoint-10/weights").write_text("abd")
    assert run.newest_whole()[1] == {"steps": 2}


def test_a_read_error_costs_no_checkpoint(tmp_path, monkeypatch):
    run = Run(tmp_path, "a")
    (tmp_path / "checkpoint-1").mkdir()
    run.seal(tmp_path / "checkpoint-1", {"steps": 1})
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.read_text", Mock(side_effect=OSError("Input/output error")))
        with pytest.raises(OSError, match="Input/output"):
            run.newest_whole()
    assert run.newest_whole()[1] == {"steps": 1}


def test_the_users_own_files_and_the_model_are_never_moved(tmp_path):
    (tmp_path / "checkpoint-notes.txt").write_text("stays")
    check_output_folder(tmp_path, "some/model")
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(RuntimeError, match=r"README\.md is not from this notebook"):
        check_output_folder(tmp_path, "some/model")
    (tmp_path / "README.md").unlink()
    Run(tmp_path, "a")
    (tmp_path / "merged").mkdir()
    with pytest.raises(RuntimeError, match="The model is inside"):
        check_output_folder(tmp_path, str(tmp_path / "merged"))
    Run(tmp_path, "b")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["checkpoint-notes.txt", "earlier", "run.json"]


def test_a_failed_install_and_a_stale_import_say_what_to_do(monkeypatch):
    import tokenizers

    with pytest.raises(RuntimeError, match=r"install failed: pyarrow should be 0\.1"):
        prepare_runtime("pyarrow==0.1")
    monkeypatch.setattr(tokenizers, "__version__", "0.1")
    with pytest.raises(RuntimeError, match=r"tokenizers was loaded before.*Restart session"):
        prepare_runtime("")


@pytest.mark.parametrize(
    ("held_out", "stop_rate", "warning"),
    [
        ([1.5, 1.0], 1, None),
        ([1.0, 1.5], 1, "Overfitting"),
        ([2.0, 2.0], 1, "learned little"),
        ([1.0], 0.1, "run on"),
    ],
)
def test_plain_warnings(held_out, stop_rate, warning):
    history = [{"step": step, "loss": 2 - step / 4} for step in range(6)]
    history += [{"step": step, "eval_loss": loss} for step, loss in enumerate(held_out)]
    report = {
        "before": {"loss": 2.0},
        "after": {"loss": held_out[-1], "stop_rate": stop_rate},
        "history": history,
    }
    assert [warning in text for text in judge_run(report)] == ([True] if warning else [])
