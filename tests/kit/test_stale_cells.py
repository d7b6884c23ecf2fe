"""The guard against stale cells, on small cells in an IPython shell of the test's own."""

import random
from unittest.mock import Mock

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from lora_kit.runtime import stale_cells

CELLS = {
    "settings": "MODEL, SEED, TRAINING = 'a', 1, {'rate': 1, 'report_to': []}",
    "Check first": "kit.preflight()\nenv = (MODEL, TRAINING['report_to'])",
    "Data": "kit.split()\ntrain_rows = [SEED, [SEED]]",
    "Tokens": "task.prepare(train_rows, TRAINING['rate'])",
    "Model": "def load_base_model():\n    return MODEL",
    "Train": "task.resolve_auto()\nrun = dict(TRAINING)\nassert not globals().pop('interrupt', False)\n"
    "kit.save_adapter()",
    "Did it work?": "kit.report()\nreport = run",
}
USE = "kit.find_adapter()"


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a cell, and returns the section that the guard names, if it stops the cell."""
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(
        config=config, ipython_dir=str(tmp_path), user_ns={"__name__": "cells", "kit": Mock(), "task": Mock()}
    )
    monkeypatch.setattr(stale_cells, "get_ipython", lambda: shell)
    stale_cells.guard_cells()
    stale_cells.guard_cells()  # Each Run all replaces it.
    assert len(shell.ast_transformers) == 1

    def run_cell(cell):
        error = shell.run_cell(CELLS.get(cell, cell)).error_before_exec
        return error and str(error).split("“")[1].split("”")[0]

    assert not any(map(run_cell, CELLS))
    return run_cell


@pytest.mark.parametrize(
    ("edit", "stale"),
    [
        ("MODEL = 'b'", "Check first"),
        ("SEED = 2", "Data"),
        ("TRAINING['report_to'] = ['wandb']", "Check first"),
        ("TRAINING['rate'] = 2", "Train"),
        ("train_rows = train_rows[:1]", "Tokens"),
        ("Model", "Train"),
        ("settings", None),
        ("merged = passages = repository = 'mine'.split()", None),
    ],
)
def test_an_edit_outdates_the_first_section_that_reads_it(run, edit, stale):
    assert run(edit) is None
    assert run("print(report)") is None  # A cell of the user's own is never stopped.
    assert run("Did it work?") == stale


def test_a_cell_of_ones_own_may_filter_or_load_the_rows(run):
    stale_cells.guard_cells()
    cells = [*CELLS]
    cells[cells.index("Data")] = "train_rows = [1, 2]"
    cells.insert(cells.index("Tokens"), "train_rows = train_rows[:1]")
    assert not any(map(run, cells))


def test_a_setting_that_a_rewritten_cell_no_longer_reads_is_forgotten(run):
    assert not any(map(run, ["SEED = 2", "kit.split()", "Tokens"]))


def test_a_train_cell_that_was_split_is_done_only_once_the_adapter_is_saved(run):
    for cell in ("task.resolve_auto(TRAINING)", "kit.training_attempts()"):
        run(cell)
        assert run("Did it work?") == "Train"
    assert not any(map(run, ["kit.save_adapter()", "Did it work?", "TRAINING['rate'] = 3"]))
    assert run("Did it work?") == "Train"


def test_an_edit_of_a_rewards_helper_outdates_the_rewards(run):
    cells = ["def helper():\n    return 1", "def load_rewards():\n    return helper", "Model", "Train"]
    assert not any(map(run, [*cells, "def helper():\n    return 2"]))
    assert run("Train") == "Rewards"


def test_the_saved_adapter_is_used_without_training_but_not_after_an_interruption(run):
    run("interrupt = True")
    run("Train")
    assert run(USE) == "Train"
    assert not any(map(run, ["Model", USE]))


@pytest.mark.parametrize("seed", range(10))
def test_running_the_named_cells_always_leads_to_the_end(run, seed):
    generator = random.Random(seed)
    for cell in generator.choices([*CELLS, "SEED += 1", "MODEL += 'a'", "interrupt = True"], k=8):
        run(cell)
    run("interrupt = False")
    if stale := run("Did it work?"):
        assert not any(map(run, list(CELLS)[list(CELLS).index(stale) :]))
    assert run("assert (env[0], train_rows, report) == (MODEL, [SEED, [SEED]], TRAINING); ok = 1") is None
    assert stale_cells.get_ipython().user_ns["ok"]
