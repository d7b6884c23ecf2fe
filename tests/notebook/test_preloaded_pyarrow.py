"""Colab imports pandas, and with it an old pyarrow, before the install cell replaces that pyarrow."""

import subprocess
import sysconfig
import venv

import pytest

from tests.support.kernel import Kernel
from tests.support.samples import pairs

pytestmark = pytest.mark.model

ON_COLAB = {"numpy": "2.1.3", "pandas": "2.2.3", "pyarrow": "18.1.0"}


def test_run_all_needs_no_restart(hub, hub_environment, notebook, report, tmp_path, monkeypatch):
    hub.add_dataset("test/colours", {"train": pairs(30)})
    path = notebook({"data.source": "test/colours"})
    monkeypatch.undo()  # pip needs its registry, which the stand-in Hub's proxy would refuse.
    venv.create(tmp_path / "colab", symlinks=True)
    python = tmp_path / "colab/bin/python"
    [packages] = tmp_path.glob("colab/lib/*/site-packages")
    (packages / "rest.pth").write_text(sysconfig.get_path("purelib"))
    pins = [f"{name}=={version}" for name, version in ON_COLAB.items()]
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *pins], check=True)

    environment = {name: value for name, value in hub_environment.items() if "proxy" not in name.lower()}
    with Kernel(tmp_path, environment, python) as kernel:
        kernel.execute("import pandas, sys")
        loaded = f"{{name: sys.modules[name].__version__ for name in {list(ON_COLAB)}}}"
        assert kernel.value(loaded) == ON_COLAB
        kernel.run_all(path)
        assert [name for name, version in kernel.value(loaded).items() if version != ON_COLAB[name]] == [
            "pyarrow"
        ]
    assert report()["after"]["loss"] < report()["before"]["loss"]
