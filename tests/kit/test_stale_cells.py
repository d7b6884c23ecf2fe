"""The guard against stale cells, on small cells in an IPython shell of the test's own."""

import random

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from lora_kit.runtime import stale_cells

CELLS = {
    "settings": "MODEL, SEED, TRAINING = 'a', 1, {'rate': 1, 'report_to': []}",
    "Check first": "env = (MODEL, TRAINING['report_to'])",
    "Data": "train_rows = [SEED]",
    "Tokens": "task = (train_rows, TRAINING['rate'])",
    "Model": "def load_base_model():\n    return MODEL",
    "Train": "run = dict(TRAINING)\nassert not globals().pop('interrupt', False)",
    "Did it work?": "report = run",
}
USE = "find_adapter = str\nsaved = find_adapter()"


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a cell, and returns the section that the guard names, if it stops the cell."""
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path), user_ns={"__name__": "cells"})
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
        ("OTHER = [run for run in 'ab']", None),
        ("def mine():\n    task = 1", None),
    ],
)
def test_an_edit_outdates_the_first_section_that_reads_it(run, edit, stale):
    assert run(edit) is None
    assert run("print(report)") is None  # A cell of the user's own is never stopped.
    assert run("Did it work?") == stale


def test_a_cell_that_filters_the_rows_leaves_their_settings_watched(run):
    for cell in ("train_rows = train_rows[:1]", "SEED = 2"):
        run(cell)
    assert run("Tokens") == "Data"


def test_the_saved_adapter_is_used_without_training_but_not_after_an_interruption(run):
    run("interrupt = True")
    run("Train")
    assert run(USE) == "Train"
    stale_cells.guard_cells()
    assert not any(map(run, list(CELLS)[:5]))
    assert run(USE) is None


@pytest.mark.parametrize("seed", range(10))
def test_running_the_named_cells_always_leads_to_the_end(run, seed):
    generator = random.Random(seed)
    for cell in generator.choices([*CELLS, "SEED += 1", "MODEL += 'a'", "interrupt = True"], k=8):
        run(cell)
    run("interrupt = False")
    if stale := run("Did it work?"):
        assert not any(map(run, list(CELLS)[list(CELLS).index(stale) :]))
    assert run("assert (env[0], train_rows, report) == (MODEL, [SEED], TRAINING); ok = 1") is None
    assert stale_cells.get_ipython().user_ns["ok"]
