"""The notebook that the untouched form gives, against a stand-in Hub."""

import json

import pytest

from notebook_builder import Recipe, build
from tests.support.kernel import CellError, Kernel
from tests.support.samples import dolly_rows

pytestmark = pytest.mark.model

# Counts the models whose weights are still alive whenever another is about to be built.
WATCH_COPIES = """
def _watch():
    import weakref
    from transformers import Qwen3ForCausalLM as Model

    seen, alive_at_each_load, build, load = [], [], Model.__init__, Model.from_pretrained.__func__

    def watched_load(cls, *args, **options):
        alive_at_each_load.append(sum(part() is not None for part in seen))
        model = load(cls, *args, **options)
        seen.extend(map(weakref.ref, (model, model.model.layers[0].mlp.up_proj.weight)))
        return model

    Model.from_pretrained = classmethod(watched_load)
    return alive_at_each_load

alive_at_each_load = _watch()
"""


@pytest.fixture(scope="module")
def ran(hub, hub_environment, tiny, tmp_path_factory):
    folder, recipe = tmp_path_factory.mktemp("default"), Recipe()
    hub.add_model(recipe.model.id, tiny("qwen3"))
    hub.add_dataset(recipe.data.source, {"train": dolly_rows(700)})
    with pytest.MonkeyPatch.context() as monkeypatch:
        hub.connect(monkeypatch, folder / "app-cache")
        build(recipe).save(folder / "default.ipynb")
    with Kernel(folder, hub_environment) as kernel:
        kernel.execute(WATCH_COPIES)
        kernel.shown = kernel.run_all(folder / "default.ipynb")
        yield kernel


def test_it_trains_in_4_bits_and_leaves_what_it_promises(ran, hub):
    output = ran.folder / "my-finetune"
    report = json.loads((output / "report.json").read_text())
    assert report["after"]["loss"] < report["before"]["loss"]
    assert report["after"]["answered"] == 50
    assert report["steps"] >= 25
    assert report["resumed_from_step"] is None
    assert report["tokens_per_second"] * report["train_seconds"] == pytest.approx(
        ran.value("config.num_train_epochs * sum(len(row['labels']) for row in train_data)")
    )
    assert report["versions"]["trl"] == ran.value("__import__('trl').__version__")
    assert {"adapter", "adapter.zip", "README.md", f"checkpoint-{report['steps']}"} <= {
        path.name for path in output.iterdir()
    }
    assert ran.value("[len(train_rows), len(eval_rows)]") == [450, 50]
    assert ran.value("not any(row in train_rows for row in eval_rows)")
    assert (
        ran.value("model.get_base_model().model.layers[0].mlp.up_proj.weight.quant_state.quant_type") == "nf4"
    )
    assert "<Figure" in ran.shown
    assert "The speed-ups are on." in ran.shown
    assert ran.value("len(alive_at_each_load)") == 1  # “Use it” takes the base that was trained on.
    assert not hub.outside_requests


def test_no_second_copy_of_the_model_is_ever_alive(ran):
    for cell in ("load", "ask", "model", "model", "train", "train", "evaluate"):
        ran.run(cell)
    ran.execute("model")  # Jupyter now holds it as an output.
    ran.run("model")
    with pytest.raises(CellError, match="OutOfMemoryError"):
        ran.execute("def step(held):\n    raise torch.OutOfMemoryError()\nstep(model)")
    ran.run("model")
    assert ran.value("alive_at_each_load") == [0] * 6


def test_the_train_cell_follows_the_live_settings(ran):
    ran.edit("settings", 'num_train_epochs="auto"', "num_train_epochs=0.1")
    ran.edit("settings", "learning_rate=0.0002", "learning_rate=0.001")
    assert "this is a new run" in ran.run("settings") + ran.run("train")
    assert ran.value("[trainer.args.num_train_epochs, trainer.args.learning_rate]") == [0.1, 0.001]
