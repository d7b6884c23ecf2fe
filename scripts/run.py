"""Sets up .venv in the checkout, then runs the app, the tests or the linters. Needs only Python.

python scripts/run.py app | test [pytest arguments] | lint
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH = "torch==2.13.0"
PINS = ("pyproject.toml", "requirements.txt", "requirements-dev.txt", "notebook_builder/catalog/stack.txt")


def run(*command: str | Path) -> None:
    if status := subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(status)


def install(name: str, *steps: list[str]) -> None:
    """Each step is pip's arguments. They run again only after a requirement has changed."""
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    wanted = hashlib.sha256(
        repr(steps).encode() + b"".join((ROOT / file).read_bytes() for file in PINS)
    ).hexdigest()
    stamp = VENV / f"installed-{name}"
    if not stamp.exists() or stamp.read_text() != wanted:
        for step in steps:
            print("Installing", *step, flush=True)
            run(PYTHON, "-m", "pip", "install", "--quiet", *step)
        stamp.write_text(wanted)


def install_browser() -> None:
    if shutil.which("chromium"):
        return
    # Debian's package brings the system libraries along, which Playwright's download does not.
    if Path("/etc/debian_version").exists() and os.geteuid() == 0:
        for arguments in (
            ["update"],
            ["install", "--yes", "--no-install-recommends", "chromium", "fonts-liberation"],
        ):
            subprocess.run(
                ["apt-get", "-qq", *arguments], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
            )
    if not shutil.which("chromium"):
        run(PYTHON, "-m", "playwright", "install", "chromium")


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in ("app", "test", "lint"):
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"This needs Python 3.11 to 3.13, and this is {sys.version.split()[0]}.")
    if task == "app":
        install("app", ["--editable", "."])
        run(PYTHON, "-m", "notebook_builder", "serve", *arguments)
        return
    # torch goes first, so that no other package pulls in a different one.
    install("dev", [TORCH], ["--editable", ".", "--requirement", "requirements-dev.txt"])
    if task == "test":
        install_browser()
        run(PYTHON, "-m", "pytest", *arguments)
    else:
        run(PYTHON, "-m", "ruff", "check", ".")
        run(PYTHON, "-m", "ruff", "format", "--check", ".")
        run(PYTHON, "-m", "mypy")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
