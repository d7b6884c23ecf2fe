"""Notebooks on Python 3.13 with Colab's packages, down the T4's branch: python scripts/run.py colab"""

import json
import math
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from benchmarks.made_up import made_up_rows
from notebook_builder import build
from notebook_builder.catalog.stack import pinned_packages
from notebook_builder.recipe.inputs import EMBEDDER, ENCODER
from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL
from scripts.environments import KEPT, copy_checkout, installed_versions
from scripts.newest import pins_in
from tests.release.colab_image import PINS, fresh_runtime
from tests.support.documents import SCRIPTED_WRITER, as_pdf, sections
from tests.support.hosted import StandInPlatform
from tests.support.hub import StandInHub
from tests.support.kernel import CellError, Kernel
from tests.support.samples import ROOT, dolly_rows, recipe_of, write_rows
from tests.support.search import make_tiny_embedder
from tests.support.tiny_encoders import make_tiny_encoder
from tests.support.tiny_media import (
    colour_folders,
    make_tiny_vision_model,
    make_tiny_whisper,
    picture,
    tones,
    write_zip,
)
from tests.support.tiny_models import make_tiny_model

pytestmark = [pytest.mark.long, pytest.mark.model]

LEFT_ALONE = ("torch", "triton", "numpy", "pandas", "fsspec")
REWARD = {"rewards.use": ["length"], "rewards.target_characters": 40, "generation.max_completion_length": 12}
T5 = "google/flan-t5-small"
SMOLVLM2 = "HuggingFaceTB/SmolVLM2-2.2B-Instruct"
PRELOAD = "import google.colab, matplotlib.pyplot, pandas"  # Colab has these before the first cell runs.
FILES = "def download(path): print('Downloading', path)\ndef upload(): return {'source.zip': b''}\n"


@pytest.fixture(scope="module")
def python():
    KEPT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=KEPT) as folder:  # On the image's disk, for the links.
        yield fresh_runtime(Path(folder) / "runtime")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with StandInHub() as hub:
        decoder = make_tiny_model(tmp_path_factory.mktemp("model"), "qwen3")
        for method in ("sft", "dpo", "kto", "grpo", "rloo", "reward"):  # Each has its own default model.
            hub.add_model(recipe_of({"method": method}).model.id, decoder)
        hub.add_model(T5, make_tiny_model(tmp_path_factory.mktemp("t5"), "t5"))
        hub.add_model(ENCODER, make_tiny_encoder(tmp_path_factory.mktemp("encoder"), "bert", "mean"))
        hub.add_model(EMBEDDER, make_tiny_embedder(tmp_path_factory.mktemp("embedder")))
        hub.add_model(SPEECH_MODEL, make_tiny_whisper(tmp_path_factory.mktemp("whisper")))
        for name, family in ((VISION_MODEL, "qwen3_vl"), (SMOLVLM2, "smolvlm2")):
            hub.add_model(name, make_tiny_vision_model(tmp_path_factory.mktemp(family), family))
        hub.add_dataset(recipe_of().data.source, {"train": dolly_rows(200)})
        yield hub


@pytest.fixture(scope="module")
def notebook(hub, tmp_path_factory):
    def make(changes):
        folder = tmp_path_factory.mktemp("notebook")
        with pytest.MonkeyPatch.context() as monkeypatch:
            hub.connect(monkeypatch, folder / "cache")
            return build(recipe_of(changes)).save(folder / "notebook.ipynb")[0]

    return make


@pytest.fixture(scope="module")
def colab(python, hub, notebook, tmp_path_factory):
    """A runtime that has run the default notebook up to its first look at the GPU."""
    folder = tmp_path_factory.mktemp("content")
    # pip needs its registry, which the stand-in Hub's proxy would refuse.
    variables = {
        name: value for name, value in hub.environment(folder / "hf").items() if "proxy" not in name.lower()
    }
    variables |= StandInPlatform(folder / "platform", "colab").environment()
    variables |= {"CUDA_VISIBLE_DEVICES": "", "TRITON_CACHE_DIR": str(folder / "triton")}
    with Kernel(folder, variables, python) as kernel:
        kernel.execute(PRELOAD)
        kernel.before = installed_versions(python)
        kernel.preloaded_pyarrow = kernel.value("__import__('sys').modules['pyarrow'].__version__")
        kernel.load(notebook({}))
        names = list(kernel.cells)
        kernel.run_all(until=names[names.index("checks") - 1])
        kernel.after = installed_versions(python)
        # The tests share this runtime, so scikit-learn too must be replaced before its first import.
        kernel.execute(f"%pip install --quiet --no-warn-conflicts {' '.join(pinned_packages(['labels']))}")
        shutil.copy(Path(__file__).with_name("t4.py"), folder)
        kernel.execute("import t4; t4.enable_scaler(); t4.note_launches()")
        yield kernel


def run_as_on_a_t4(kernel, path):
    """The notebook chooses for a T4, and then computes on the CPU what it chose. Returns what was seen."""
    kernel.execute(f"%reset -f\nimport os, t4; os.chdir({str(path.parent)!r})")
    kernel.load(path)
    kernel.edit("train", 'if device == "cuda" and', "if")  # The trial of the worst batch.
    if "questions" in kernel.cells:
        kernel.cells["data"] += SCRIPTED_WRITER
        kernel.edit("questions", "kit.choose_precision(PRECISION)", "dtype")
    seen = {}
    for name in kernel.cells:
        if name == "checks":
            seen["chosen"] = kernel.run_as_on_a_t4(name)
        else:
            kernel.run(name)
        if name == "train":
            seen["flags"] = kernel.value("[trainer.args.fp16, trainer.args.bf16]")
            seen["trained"] = kernel.value(
                "{str(w.dtype) for w in trainer.model.parameters() if w.requires_grad}"
            )
            seen["steps"] = kernel.value("getattr(trainer.accelerator.scaler, 'steps', None)")
    seen["kernels"] = kernel.value("t4.compile_launches()")
    return seen | {"report": json.loads((path.parent / "my-finetune/report.json").read_text())}


def assert_trained_in_float16(seen, triton=True):
    assert seen["chosen"] == ["cuda", "torch.float16"]
    assert seen["flags"] == [True, False]
    assert seen["trained"] == ["torch.float32"]
    overflow, *steps = seen["steps"]
    assert not math.isfinite(overflow["scaled"]) and not overflow["moved"]
    assert len(steps) >= 2
    for step in steps:
        assert step["scale"] == 256
        assert step["scaled"] == pytest.approx(256 * step["unscaled"]) and step["unscaled"] > 0
        assert step["moved"] == (step["rate"] > 0)
    assert any(step["moved"] for step in steps)
    wanted = {("_forward_kernel", "*fp16"), ("_backward_kernel", "*fp16")} if triton else set()
    assert {(kernel["name"], kernel["logits"]) for kernel in seen["kernels"]} == wanted
    assert all(kernel["is_for_t4"] and kernel["fits"] for kernel in seen["kernels"])


def test_the_install_leaves_torch_numpy_and_pandas_alone(colab):
    on_colab, stack = pins_in(PINS.parent, PINS.name), pins_in(ROOT, "notebook_builder/catalog/stack.txt")
    assert colab.value("__import__('sys').version_info[:2]") == [3, 13]
    assert on_colab.items() <= colab.before.items()
    assert stack.items() <= colab.after.items()
    changed = {name for name, version in colab.before.items() if colab.after.get(name) != version}
    print("\nThe install replaced", *sorted(changed))
    assert not {
        name for name in changed if name in LEFT_ALONE or name.startswith(("torch", "nvidia", "cuda"))
    }
    assert colab.preloaded_pyarrow == on_colab["pyarrow"]
    assert colab.value("__import__('pyarrow').__version__") == colab.after["pyarrow"] != on_colab["pyarrow"]


def test_without_a_gpu_it_says_how_to_get_one(colab):
    with pytest.raises(CellError, match="Change runtime type"):
        colab.run("checks")


def test_the_default_notebook(colab, notebook):
    seen = run_as_on_a_t4(colab, notebook({}))
    assert_trained_in_float16(seen)
    assert seen["report"]["after"]["loss"] < seen["report"]["before"]["loss"]
    colab.execute("from transformers.integrations import sdpa_attention")
    grouped = "sdpa_attention.use_gqa_in_sdpa(None, torch.ones(1, 2, 4, 16), torch.ones(1, 2, 4, 16))"
    assert colab.value(grouped) is False


@pytest.mark.parametrize(
    ("rows", "changes"),
    [
        pytest.param("sft", {"quantization.mode": "none", "output.ollama": True}, id="sft-16bit-exported"),
        pytest.param("dpo", {"method": "dpo"}, id="dpo"),
        pytest.param("dpo", {"method": "kto"}, id="kto"),
        pytest.param("grpo", {"method": "grpo", **REWARD}, id="grpo"),
        pytest.param("grpo", {"method": "rloo", **REWARD}, id="rloo"),
        pytest.param("dpo", {"method": "reward"}, id="reward"),
    ],
)
def test_each_method(colab, notebook, tmp_path, rows, changes):
    source = write_rows(tmp_path / "rows.jsonl", made_up_rows(rows, 60, 0, 5))
    # Without a warm-up, only the scaler can be what keeps the first step from moving the weights.
    short_run = {"data.source": source, "training.max_steps": 4, "training.warmup_steps": 0}
    seen = run_as_on_a_t4(colab, notebook(short_run | changes))
    assert_trained_in_float16(seen, triton=changes.get("method") != "reward")
    assert seen["steps"][0]["rate"] > 0
    assert seen["report"]["steps"] == 4


def short_run_on(source, changes):
    return {"data.source": str(source), "training.max_steps": 4, "training.warmup_steps": 0} | changes


def test_a_classifier(colab, notebook):
    changes = {"method": "classify", "training.max_steps": 5}
    seen = run_as_on_a_t4(colab, notebook(short_run_on("sample-tickets.csv", changes)))
    # The head is float32 and starts as zeros, so no gradient passes through float16 in the first step.
    first = seen["steps"].pop(0)
    assert math.isfinite(first["scaled"]) and first["moved"]
    assert_trained_in_float16(seen, triton=False)


def test_search(colab, notebook):
    seen = run_as_on_a_t4(colab, notebook(short_run_on("sample-faq.csv", {"method": "embed"})))
    assert_trained_in_float16(seen, triton=False)
    now = installed_versions(Path(colab.python))
    assert [name for name in LEFT_ALONE if now[name] != colab.before[name]] == []


@pytest.mark.parametrize(("model", "part"), [(VISION_MODEL, "projector"), (SMOLVLM2, "tower")])
def test_pictures(colab, notebook, tmp_path, model, part):
    files = colour_folders() | {"red/phone.heic": (ROOT / "tests/data/turned.heic").read_bytes()}
    changes = {"model.id": model, "media.train": part, "media.resolution": 128, "output.merge": True}
    path = notebook(short_run_on(write_zip(tmp_path / "data.zip", files), changes))
    assert_trained_in_float16(run_as_on_a_t4(colab, path))
    (path.parent / "my-finetune/image.jpg").write_bytes(picture(size=(300, 200), format="JPEG"))
    card = (path.parent / "my-finetune/README.md").read_text()
    colab.execute("os.chdir('my-finetune')\n" + re.search(r"```python\n(.*?)```", card, re.S)[1])
    assert colab.value("model('image.jpg')") in {name.partition("/")[0] for name in files}


def test_speech(colab, notebook, tmp_path):
    changes = {"model.id": SPEECH_MODEL, "data.read_in_notebook": True, "output.merge": True}
    seen = run_as_on_a_t4(colab, notebook(short_run_on(write_zip(tmp_path / "data.zip", tones()), changes)))
    assert_trained_in_float16(seen, triton=False)
    assert colab.value("encoder.language") == "de"


def test_questions_about_a_private_pdf(colab, notebook, tmp_path):
    (tmp_path / "manual.pdf").write_bytes(as_pdf(sections(4, paragraphs=1)))
    changes = {"documents.learn": "questions", "data.read_in_notebook": True}
    assert_trained_in_float16(run_as_on_a_t4(colab, notebook(short_run_on(tmp_path / "manual.pdf", changes))))
    now = installed_versions(Path(colab.python))
    assert [name for name in (*LEFT_ALONE, "pillow") if now[name] != colab.before[name]] == []


def test_a_model_that_overflows_trains_in_float32(colab, notebook):
    seen = run_as_on_a_t4(colab, notebook({"model.id": T5, "training.max_steps": 4}))
    assert seen["chosen"] == ["cuda", "torch.float32"]
    assert seen["flags"] == [False, False] and seen["steps"] is None
    assert seen["report"]["after"]["loss"] < seen["report"]["before"]["loss"]


def test_the_notebook_of_the_gpu_check(python, tmp_path):
    """From an uploaded ZIP, with tiny models. It installs the app's packages too, so it comes last."""
    platform = StandInPlatform(tmp_path / "platform", "colab")
    (platform.folder / "google/colab/files.py").write_text(FILES)
    copy_checkout(tmp_path / "zipped/repository-main")
    shutil.make_archive(tmp_path / "content/source", "zip", tmp_path / "zipped")
    before = installed_versions(python)
    with Kernel(
        tmp_path / "content", platform.environment() | {"CUDA_VISIBLE_DEVICES": ""}, python
    ) as kernel:
        kernel.load(ROOT / "examples/gpu-check.ipynb")
        kernel.edit("settings", "ARGUMENTS = []", 'ARGUMENTS = ["--tiny", "--only", "sft-16bit"]')
        shown = kernel.run_all()
    report = tmp_path / "content/gpu-report.json"
    assert json.loads(report.read_text())["cases"]["sft-16bit"]["status"] == "passed", shown
    assert f"Downloading {report}" in shown
    after = installed_versions(python)
    assert [name for name in LEFT_ALONE if after[name] != before[name]] == []
