"""Tries the newest libraries in place of the pins, and names what breaks. The checkout and .venv stay as they are.

python -m scripts.newest [pytest arguments]
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from .environments import KEPT, copy_checkout, installed_versions, make_environment, package_name, pip_install
from .run import TORCH, TWO_WORKERS, install_browser

REQUIREMENTS = (
    "requirements.txt",
    "requirements-run.txt",
    "requirements-dev.txt",
    "notebook_builder/catalog/stack.txt",
)
# Notebooks install these too, and refuse to run on any other version.
EXTRAS = ("notebook_builder/catalog/extras.json", "notebook_builder/catalog/trackers.json")
PIN = re.compile(r"(?P<name>[A-Za-z][\w.-]*)(?P<extras>\[\w+\])?==(?P<version>[\w.]+)")


def pins_in(checkout: Path, file: str) -> dict[str, str]:
    text = (checkout / file).read_text(encoding="utf-8")
    return {package_name(pin["name"]): pin["version"] for pin in PIN.finditer(text)}


def without_ceilings(checkout: Path) -> list[str]:
    """Every requirement as a floor, so that pip takes the newest that install together."""
    lines = [line for file in REQUIREMENTS for line in (checkout / file).read_text().splitlines()]
    wanted = [line for line in (TORCH, *lines) if line[:1].isalpha()]
    return [line.replace("==", ">=").partition(",<")[0] for line in wanted]


def move_pins(checkout: Path, versions: dict[str, str]) -> None:
    def moved(pin: re.Match[str]) -> str:
        version = versions.get(package_name(pin["name"]), pin["version"])
        return f"{pin['name']}{pin['extras'] or ''}=={version}"

    for file in (*REQUIREMENTS, *EXTRAS):
        (checkout / file).write_text(PIN.sub(moved, (checkout / file).read_text()))
    readme = (checkout / "README.md").read_text(encoding="utf-8")
    readme = re.sub(r"(?m)^sdk_version: .*", f"sdk_version: {versions['gradio']}", readme)
    (checkout / "README.md").write_text(readme, encoding="utf-8")


def failures_by_cause(results: Path) -> dict[str, list[str]]:
    causes = defaultdict(list)
    for case in ElementTree.parse(results).iter("testcase"):
        for fault in (*case.iter("failure"), *case.iter("error")):
            cause = fault.get("message", "").partition("\n")[0][:200]
            if cause == "collection failure":  # The error itself is the trace's last line.
                cause = (fault.text or cause).splitlines()[-1].removeprefix("E").strip()
            causes[cause].append(f"{case.get('classname')} {case.get('name')}".strip())
    return causes


def main() -> int:
    folder = KEPT / "newest"
    shutil.rmtree(folder, ignore_errors=True)
    checkout, results = copy_checkout(folder / "checkout"), folder / "results.xml"
    pins = {"torch": TORCH.partition("==")[2]}
    for file in REQUIREMENTS:
        pins |= pins_in(checkout, file)

    print(f"Installing the newest libraries in {folder}.", flush=True)
    python = make_environment(folder / "venv")
    try:
        pip_install(python, "--upgrade", *without_ceilings(checkout))
    except subprocess.CalledProcessError:
        sys.exit("The newest libraries do not install together: pip's message is above.")
    versions = {name: version.partition("+")[0] for name, version in installed_versions(python).items()}
    move_pins(checkout, versions)
    pip_install(python, "--no-deps", "--editable", checkout)
    install_browser()
    subprocess.run([python, "-m", "scripts.examples"], cwd=checkout)  # They hold the pins.
    pytest = [python, "-m", "pytest", *TWO_WORKERS, "--quiet", "--junit-xml", results, *sys.argv[1:]]
    status = subprocess.run(list(map(str, pytest)), cwd=checkout).returncode

    newer = [f"{name} {pin} -> {versions[name]}" for name, pin in pins.items() if versions[name] != pin]
    print("\nNewer than the pins:", ", ".join(newer) or "nothing")
    for cause, tests in (failures_by_cause(results) if results.exists() else {}).items():
        print(f"\n{cause}", *(f"    {test}" for test in tests), sep="\n")
    print(f"\nTo look into it: cd {checkout} && {python} -m pytest" if status else "Nothing broke.")
    return status


if __name__ == "__main__":
    sys.exit(main())
