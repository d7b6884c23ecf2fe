"""What a notebook asks of the Hub: with a GPU, with a token, and when the Hub limits requests."""

import json
import os
import subprocess
import sys
import time
from collections import Counter

import pytest

from notebook_builder import build, build_script
from tests.notebook.conftest import ONE_THREAD
from tests.support.hosted import StandInPlatform
from tests.support.hub import StandInHub
from tests.support.kernel import CellError, Kernel
from tests.support.samples import dolly_rows, recipe_of

pytestmark = pytest.mark.model

MODEL, DATA = recipe_of().model.id, recipe_of().data.source
MAX_REQUESTS, MAX_API_CALLS = 31, 6

# transformers chooses Hub kernels by this device type. bitsandbytes wants one where the CPU has bfloat16.
AS_ON_CUDA = """
import ctypes
from unittest import mock

class WithBfloat16(ctypes.CDLL):
    has_avx512bf16_cpu = staticmethod(lambda: True)

with mock.patch.object(ctypes.cdll, "_dlltype", WithBfloat16):
    import bitsandbytes
assert hasattr(bitsandbytes.backends.cpu.ops, "gemm_4bit_forward_kernel")
bitsandbytes.cextension.lib.has_avx512bf16_cpu = lambda: False

from transformers.integrations import hub_kernels

hub_kernels.get_device_type = lambda *_: "cuda"
mock.patch("torch.cuda.get_device_capability", lambda device=None: (7, 5)).start()
"""


@pytest.fixture(scope="module")
def hub(tiny):
    with StandInHub() as hub:
        hub.add_user("ada", "hf_ada")
        hub.add_model(MODEL, tiny("qwen3"))
        hub.add_dataset(DATA, {"train": dolly_rows(40)})
        yield hub


@pytest.fixture
def built(hub, tmp_path):
    def save(changes=(), name="notebook.ipynb", builder=build):
        with pytest.MonkeyPatch.context() as patch:
            hub.connect(patch, tmp_path / "app-cache")
            path = builder(recipe_of(dict(changes))).save(tmp_path / name)[0]
        hub.requests.clear()
        return path

    yield save
    hub.recover()


def environment(hub, folder):
    variables = hub.environment(folder / "cache") | ONE_THREAD | {"PIP_NO_DEPS": "1"}
    return variables | {"USE_HUB_KERNELS": "YES"}


def test_with_a_gpu_the_default_notebook_asks_little_and_only_of_its_two_repositories(hub, built, tmp_path):
    with Kernel(tmp_path, environment(hub, tmp_path)) as kernel:
        kernel.load(built())
        for name in kernel.cells:
            kernel.run(name)
            if name == "install":
                kernel.execute(AS_ON_CUDA)
            if name == "model":
                loaded = len(hub.requests)
        uses_kernels = kernel.value("model.use_kernels")
    paths = [request.path for request in hub.requests]
    print(len(paths), "requests:", *paths, sep="\n")
    assert [path for path in paths if MODEL not in path and DATA not in path] == hub.outside_requests == []
    assert not uses_kernels
    assert len(paths) <= MAX_REQUESTS, Counter(paths)
    assert sum(path.startswith("/api/") for path in paths) <= MAX_API_CALLS, Counter(paths)
    # Training, saving and loading again ask for nothing but the licence that the card names.
    assert {path.rpartition("/")[2] for path in paths[loaded:]} == {"README.md"}
    commit = json.loads((tmp_path / "my-finetune/adapter/predictor_config.json").read_text())["revision"]
    assert len(commit) == 40 and any(f"{MODEL}/resolve/{commit}/" in path for path in paths)


def test_a_script_and_the_processes_that_it_starts_use_no_hub_kernel(hub, built, tmp_path):
    script = built(name="train.py", builder=build_script)
    load = f"{AS_ON_CUDA}\nimport transformers\ntransformers.AutoModel.from_pretrained({MODEL!r}).train()"
    code = f"import runpy, subprocess, sys; runpy.run_path({str(script)!r})\n"
    code += f"subprocess.run([sys.executable, '-c', {load!r}], check=True)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment(hub, tmp_path), check=True)
    assert {MODEL in request.path for request in hub.requests} == {True}


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    return StandInPlatform(tmp_path_factory.mktemp("colab"), "colab")


@pytest.fixture(scope="module")
def colab_kernel(hub, platform, tmp_path_factory):
    folder = tmp_path_factory.mktemp("content")
    with Kernel(folder, environment(hub, folder) | platform.environment()) as kernel:
        yield kernel


@pytest.fixture
def colab(colab_kernel, platform, built):
    """The default notebook on Colab, with nothing downloaded and no secret."""
    platform.set({})
    colab_kernel.execute("import os, shutil; shutil.rmtree('cache', True); os.environ['HF_TOKEN'] = ''")
    colab_kernel.execute("import fsspec; fsspec.get_filesystem_class('hf').clear_instance_cache()")
    colab_kernel.load(built())
    colab_kernel.accept_cpu()
    return colab_kernel


def test_a_secret_goes_with_every_request_for_an_open_model(colab, platform, hub):
    platform.set({"HF_TOKEN": "hf_ada"})
    asked = len(platform.calls)
    colab.run_all(until="model")
    assert {request.token for request in hub.requests} == {"hf_ada"}
    assert platform.calls[asked:] == ["secret HF_TOKEN"]


@pytest.mark.parametrize(
    ("secret", "consent", "refused"),
    [("hf_expired", True, 2), ("hf_“pasted”", True, 0), ("hf_ada", False, 0)],
)
def test_a_bad_or_withheld_secret_stops_no_open_download(colab, platform, hub, secret, consent, refused):
    platform.set({"HF_TOKEN": secret}, consent)
    asked = len(platform.calls)
    shown = colab.run_all(until="model")
    assert colab.value("model.num_parameters()") > 0
    # The first file takes two requests, whose headers are made together.
    assert [request.status for request in hub.requests if request.token] == [401] * refused
    assert ("invalid or expired" in shown) == bool(refused)
    assert secret not in shown
    assert platform.calls[asked:] == ["secret HF_TOKEN"], "Colab's dialog comes once at most"


LANDINGS = [
    ("checks", "/api/models/"),
    ("data", "/api/datasets/.*/revision"),
    ("data", r"\.parquet"),
    ("tokens", "chat_template.jinja"),
    ("model", "model.safetensors"),
]


@pytest.mark.parametrize(("cell", "path"), LANDINGS)
def test_a_limit_is_waited_out_and_a_lasting_one_is_explained(colab, hub, cell, path):
    names = list(colab.cells)
    if cell == "model":  # The weights are first asked for in the background, from the checks on.
        hub.limit(1, path)
    colab.run_all(until=names[names.index(cell) - 1])
    hub.limit(1, path)
    with pytest.raises(CellError, match=r"A free token lifts the limit.*settings/tokens"):
        colab.run(cell)
    hub.recover()
    hub.limit(3, path, times=1)
    started = time.monotonic()
    assert "Waiting 3 seconds" in colab.run(cell)
    assert time.monotonic() - started > 3


@pytest.mark.parametrize(("access", "cell"), [("gated", "data"), ("private", "data"), ("gated", "checks")])
def test_settings_edited_to_a_closed_repository_get_advice_that_works(
    colab, platform, hub, tiny, access, cell
):
    if cell == "data":
        hub.add_dataset(f"ada/{access}", {"train": dolly_rows(40)}, **{access: True})
    else:
        hub.add_model(f"ada/{access}", tiny("qwen3"), **{access: True})
    colab.edit("settings", DATA if cell == "data" else MODEL, f"ada/{access}")
    with pytest.raises(CellError, match=f"RuntimeError(?s:.*){access}.*HF_TOKEN"):
        colab.run_all(until="data")
    platform.set({"HF_TOKEN": "hf_ada"})
    colab.run_all(until="tokens")
    assert colab.value("len(task.train_data)") > 0


def test_flash_attention_still_asks_for_its_kernel(colab, built, hub):
    colab.load(built({"model.attn_implementation": "flash_attention_2", "hardware.gpu": "L4"}))
    colab.accept_cpu()
    colab.edit("model", "kit.choose_attention(ATTENTION)", "ATTENTION")  # As an L4 would have it.
    with pytest.raises(CellError):  # The stand-in has no kernels.
        colab.run_all(until="model")
    assert any("kernels-community" in request.path for request in hub.requests)
