"""The install cell with the real pip, in an environment that has a conflict like Colab's."""

import sysconfig
import venv
import zipfile

import pytest

from notebook_builder import build
from tests.support.kernel import CellError, Kernel
from tests.support.samples import recipe_of


def write_wheel(folder, name, version, requires=()):
    about = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    about += [f"Requires-Dist: {requirement}" for requirement in requires]
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", "\n".join(about) + "\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def install(tmp_path, offline):
    """install("a==1") runs the install cells with those pins, where `page` wants the old `client`."""
    (wheels := tmp_path / "wheels").mkdir()
    write_wheel(wheels, "page", "1", ["client<2"])
    write_wheel(wheels, "client", "1")
    write_wheel(wheels, "client", "2")
    write_wheel(wheels, "trainer", "1", ["client>=2"])
    venv.create(tmp_path / "image", symlinks=True)
    [packages] = tmp_path.glob("image/lib/*/site-packages")
    (packages / "rest.pth").write_text(sysconfig.get_path("purelib"))
    only_these = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(wheels)}
    with Kernel(tmp_path, only_these, tmp_path / "image/bin/python") as kernel:
        kernel.execute("%pip install page")
        kernel.load(build(recipe_of()).save(tmp_path / "notebook.ipynb")[0])

        def run(pins):
            kernel.edit("install", "%pip", f"PACKAGES = {pins!r}\n%pip")
            return kernel.run_all(until="install")

        yield run


def test_a_conflict_with_an_unused_package_shows_no_error(install, tmp_path):
    shown = install("trainer==1")
    assert "ERROR" not in shown
    assert list(tmp_path.glob("image/lib/*/site-packages/client-2.dist-info"))


@pytest.mark.parametrize("pins", ["trainer==9", "trainer==1 client==1"], ids=["absent", "conflicting"])
def test_a_failed_install_stops_the_notebook(install, pins):
    with pytest.raises(CellError, match=r"The install failed: trainer should be \d, and is missing") as error:
        install(pins)
    assert "Kaggle" in str(error.value)
