"""The memory that the writer of questions takes."""

import pytest

from notebook_builder import build, check
from notebook_builder.catalog.model_facts import GIB
from tests.support.samples import recipe_of

pytestmark = pytest.mark.usefixtures("offline")

QUESTIONS = {"data.source": "sample-manual.md", "documents.learn": "questions"}
SMALL, MEDIUM, LARGE = "Qwen/Qwen2.5-0.5B-Instruct", "Qwen/Qwen3-4B", "Qwen/Qwen3-8B"


@pytest.mark.parametrize("mode", ["auto", "4bit", "8bit", "none"])
@pytest.mark.parametrize("models", [{"model.id": MEDIUM}, {"model.id": SMALL, "documents.writer": MEDIUM}])
def test_the_unquantized_writer_is_counted_in_any_mode(mode, models):
    plan = check(recipe_of(QUESTIONS, models | {"quantization.mode": mode}))
    assert 2 * plan.writer.total_parameters / GIB + 1 < plan.memory.peak_gib and plan.memory.fits


@pytest.mark.parametrize(
    "changes",
    [
        {"model.id": SMALL, "documents.writer": LARGE, "quantization.mode": "none"},
        {"model.id": MEDIUM, "quantization.mode": "4bit", "training.mixed_precision": "none"},
    ],
)
def test_a_writer_that_would_not_fit_is_loaded_in_4_bits(changes):
    built = build(recipe_of(QUESTIONS, changes))
    assert (
        built.plan.memory.fits and built.plan.memory.peak_gib > built.plan.writer.total_parameters / 2 / GIB
    )
    assert b"quantization = kit.four_bits(" in built.content.partition(b"def load_writer")[2][:1500]


def test_a_writer_that_is_too_large_even_so_does_not_fit():
    plan = check(recipe_of(QUESTIONS, {"model.id": SMALL, "documents.writer": "Qwen/Qwen3-32B"}))
    assert not plan.memory.fits
    assert any(problem.code == "writer_too_large" for problem in plan.problems)
    assert "hardware.gpu" not in [problem.key for problem in plan.problems]
