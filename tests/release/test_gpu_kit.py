"""The packed GPU check. Its trial, with torch alone and no network: python scripts/run.py kit-trial"""

import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pyarrow
import pygments
import pytest

from benchmarks.gpu.cases import CASES
from scripts import gpu_kit, gpu_kit_wheels
from scripts.environments import (
    KEPT,
    find_python,
    installed_versions,
    make_environment,
    pip_install,
    python_of,
)
from scripts.gpu_kit_start import unpack
from scripts.gpu_kit_wheels import (
    CUDA,
    PYTHON,
    TORCH,
    is_needed,
    requirements,
    shrink,
    without_substrait,
    without_symbols,
)
from scripts.newest import pins_in
from tests.support.samples import ROOT

NEED_A_GPU = ("step-down", "memory", "selective_recompute", "row_attention")  # The last two, long rows.
NEED_SCIKIT_LEARN = ("classify-encoder", "classify-decoder", "embed-encoder", "embed-decoder", "lookup")
BINARIES = [f"bitsandbytes/libbitsandbytes_{kind}.so" for kind in ("cpu", "cuda128", "cuda130", "rocm72")]


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_kit_wheels, "CACHE", tmp_path)
    with zipfile.ZipFile(tmp_path / "bitsandbytes-1-py3-none-any.whl", "w") as wheel:
        for file in (*BINARIES, "bitsandbytes/__init__.py", "bitsandbytes/tests/test_it.py"):
            wheel.writestr(file, file)
    return tmp_path / "bitsandbytes-1-py3-none-any.whl"


def test_the_kit_has_the_projects_pins_and_not_the_page():
    stack = pins_in(ROOT, "notebook_builder/catalog/stack.txt")
    wanted = {line.replace("_", "-") for line in requirements()}
    assert {f"{name}=={version}" for name, version in stack.items()} < wanted
    assert not [line for line in wanted if line.startswith(("gradio", "torch", "pytest"))]
    extras = pins_in(ROOT, "requirements-run.txt")
    assert f"chardet=={extras['chardet']}" in wanted and is_needed(
        "numpy/f2py/__init__.py", CUDA
    )  # For scipy.


def test_the_check_starts_without_the_packages_that_the_kit_lacks():
    lacking = "gradio pytest docx fpdf jupyter_client sklearn sentence_transformers semantic_text_splitter"
    start = f"import sys; sys.modules.update(dict.fromkeys({lacking!r}.split())); import benchmarks.gpu_check"
    subprocess.run([sys.executable, "-c", start], cwd=ROOT, check=True)


def test_bitsandbytes_keeps_two_binaries(wheel):
    with tarfile.open(shrink([wheel], "12.8")) as archive:
        assert archive.getnames() == ["bitsandbytes/__init__.py", *BINARIES[:2]]
    with pytest.raises(ValueError, match="no binary for CUDA 9"):
        shrink([wheel], "9")


@pytest.mark.skipif(sys.platform != "linux", reason="The kit holds Linux's libraries.")
def test_a_library_loads_without_its_symbols(tmp_path):
    whole = Path(pyarrow.lib.__file__).read_bytes()
    blanked = without_symbols(whole)
    assert len(blanked) == len(whole) and blanked.count(0) > whole.count(0)
    (tmp_path / "lib.so").write_bytes(blanked)
    load = f"import ctypes, pyarrow; ctypes.CDLL({str(tmp_path / 'lib.so')!r}).PyInit_lib"
    assert subprocess.run([sys.executable, "-c", load]).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="The kit holds Linux's libraries.")
def test_what_is_left_of_pyarrow_and_pygments_works(tmp_path):
    for package in (pyarrow, pygments):
        site = Path(package.__file__).parents[1]
        for file in (site / package.__name__).rglob("*"):
            name = file.relative_to(site)
            if file.is_file() and file.suffix != ".pyc" and is_needed(name.as_posix(), CUDA):
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_bytes(without_substrait(file.read_bytes()))
    assert not list(tmp_path.glob("pyarrow/*substrait*.so*"))
    use = """
import os, IPython.lib.lexers, pyarrow, pyarrow.dataset, pyarrow.parquet, pygments
assert all(package.__file__.startswith(os.getcwd()) for package in (pyarrow, pygments))
pyarrow.parquet.write_table(pyarrow.table({"a": [1, 2]}), "a.parquet")
assert pyarrow.dataset.dataset("a.parquet").count_rows() == 2
"""
    # With LD_BIND_NOW a missing symbol fails at the import, and not at its first call.
    subprocess.run(
        [sys.executable, "-c", use], cwd=tmp_path, env=os.environ | {"LD_BIND_NOW": "1"}, check=True
    )


def test_a_newer_kit_replaces_only_what_differs(wheel, tmp_path):
    for cuda, binary in (("12.8", BINARIES[1]), ("13.0", BINARIES[2])):
        with zipfile.ZipFile(gpu_kit.write_kit(tmp_path / "kit.pyz", shrink([wheel], cuda), cuda)) as kit:
            packages = unpack(kit, "site-packages", tmp_path / "home")
            assert list(packages.glob("*/*cuda*")) == [packages / binary]
            (packages / "kept").touch()
            assert (unpack(kit, "site-packages", tmp_path / "home") / "kept").exists()
            assert "source/benchmarks/gpu_check.py" in kit.namelist()


def test_a_kit_is_refused_when_too_large_or_on_another_python(wheel, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_kit, "PYTHON", "3.0")
    kit = gpu_kit.write_kit(tmp_path / "kit.pyz", shrink([wheel], CUDA), CUDA)
    done = subprocess.run([sys.executable, kit, "sft"], capture_output=True, text=True)
    assert done.returncode and done.stderr.startswith("This kit is for Python 3.0 on linux")
    monkeypatch.setattr(gpu_kit, "LIMIT_MIB", 0.1)
    with pytest.raises(ValueError, match="must stay under"):
        gpu_kit.write_kit(kit, shrink([wheel], CUDA), CUDA)
    assert not kit.exists()


def torch_alone():
    """Made once. Nothing is ever added to it."""
    folder = KEPT / "torch-alone"
    if not (stamp := folder / f"torch-{TORCH}").exists():
        print(f"Installing torch in {folder}: a download of 3 GB, once.", flush=True)
        pip_install(make_environment(folder, find_python(PYTHON)), f"torch=={TORCH}")
        stamp.touch()
    return python_of(folder)


@pytest.mark.long
@pytest.mark.model
def test_the_kit_runs_to_its_end_with_torch_alone_and_no_network(tmp_path):
    python, kit = torch_alone(), gpu_kit.pack(tmp_path / "gpu-kit.pyz")
    print(f"\nThe kit takes {kit.stat().st_size / 2**20:.1f} MiB.", flush=True)
    torchs_own = "torch|triton|nvidia-.*|cuda-.*|filelock|fsspec|jinja2|markupsafe|mpmath|networkx|sympy"
    own = re.compile(f"{torchs_own}|typing-extensions|setuptools|pip")
    assert [name for name in installed_versions(python) if not own.fullmatch(name)] == []
    variables = {"PATH": os.defpath, "HOME": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    variables |= {name: os.environ[name] for name in ["OMP_NUM_THREADS"] if name in os.environ}
    offline = ["unshare", "--net", "--map-root-user", python]

    done = subprocess.run([*offline, kit, "all", "--tiny"], cwd=tmp_path, env=variables)
    cases = json.loads((tmp_path / "gpu-report.json").read_text())["cases"]
    wanted = {name: "skipped" if name in NEED_A_GPU + NEED_SCIKIT_LEARN else "passed" for name in CASES}
    assert ({name: case["status"] for name, case in cases.items()}, done.returncode) == (wanted, 0), cases
    assert all(cases[name]["report"]["finished"] for name in NEED_A_GPU)
    assert cases["resume"]["figures"]["distance_from_unbroken"] < 1e-4
    assert cases["speed"]["speed"]["loss_ratio"] == pytest.approx(1, abs=0.02)

    # Without a GPU nothing else loads this binary, which must find CUDA's libraries in torch's own.
    [binary] = tmp_path.glob("*/site-packages/bitsandbytes/libbitsandbytes_cuda*.so")
    load = f"import ctypes, torch; ctypes.CDLL({str(binary)!r}).get_context; print(torch.version.cuda)"
    assert subprocess.check_output([*offline, "-c", load], env=variables, text=True).strip() == CUDA
