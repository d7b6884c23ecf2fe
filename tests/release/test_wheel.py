import subprocess
import sys
from zipfile import ZipFile

from scripts.environments import copy_checkout

PLACES = {
    "lora_kit": "",
    "notebook_builder": "",
    "components": "notebook_builder/",
    "templates": "notebook_builder/",
}


def test_the_wheel_holds_every_file_inside_the_two_packages(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout")
    for new in (
        "notebook_builder/new/deeper/facts.csv",
        "components/new/panel.py",
        "templates/new/cell.jinja",
    ):
        (checkout / new).parent.mkdir(parents=True)
        (checkout / new).touch()
    wanted = {
        inside + path.relative_to(checkout).as_posix()
        for folder, inside in PLACES.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file() and not path.name.startswith(".")
    }
    subprocess.run([sys.executable, "-m", "compileall", "-q", "components"], cwd=checkout, check=True)

    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    built = subprocess.run([sys.executable, "-c", script], cwd=checkout, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    [wheel] = checkout.glob("dist/*.whl")
    assert {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name} == wanted
