"""The grid in docs/contributing/measurements.md edits the notebook, so it has to keep up with the templates."""

import json

import pytest

from benchmarks.defaults import run_grid

pytestmark = pytest.mark.model


def test_each_point_trains_anew_at_its_own_rate(notebook, kernel, capsys):
    kernel.load(notebook({"quantization.mode": "none", "optimizer.learning_rate": 4e-3}))
    run_grid(kernel, ["1x1", "0.25x1", "1x1"], loss_only=False)
    usual, lower, again = map(json.loads, capsys.readouterr().out.splitlines())
    assert (usual["rate"], lower["rate"]) == (4e-3, 1e-3)
    assert lower["after"]["loss"] > usual["after"]["loss"] == pytest.approx(again["after"]["loss"])
