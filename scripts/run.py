"""Sets up .venv in the checkout, then runs one task. Needs only Python.

python scripts/run.py TASK [arguments]

app       serve the page
train     train on this machine; the arguments are those of lora-notebook run
test      run the tests; pytest's arguments may follow
quick     run the tests that need no browser and no notebook run
lint      run ruff and mypy
examples  write examples/ afresh
colab     run notebooks on Python 3.13 with Colab's packages, as on a T4
matrix    run a notebook for every two choices that the form accepts together
gpu       run the main recipes on this machine's GPU, and write gpu-report.json
gpu-kit   pack that check for a machine with torch and no network, as dist/gpu-kit.pyz
kit-trial run the packed kit offline on the CPU, in an environment with torch alone
newest    try the newest libraries in place of the pins
installs  install from a wheel, a git URL and requirements.txt, and try each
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
PINS = (
    "pyproject.toml",
    "requirements.txt",
    "requirements-run.txt",
    "requirements-dev.txt",
    "notebook_builder/catalog/stack.txt",
)
# Whole files, in their order: a worker then starts each package's kernels and servers once.
TWO_WORKERS = ["--numprocesses", "2", "--dist", "loadfile", "--no-loadscope-reorder"]
ONE_FILE = ["pytest", "-m", "long", "--verbose", "--capture", "no"]
# Each task's commands, as what follows `python -m`. The task's arguments go to the last.
TASKS = {
    "app": [["notebook_builder", "serve"]],
    "train": [["notebook_builder", "run"]],
    "test": [["pytest", *TWO_WORKERS]],
    "quick": [["pytest", *TWO_WORKERS, "-m", "not (long or browser or model)", "--ignore", "tests/page"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
    "examples": [["scripts.examples"]],
    "colab": [[*ONE_FILE, "tests/release/test_colab.py"]],
    "matrix": [["pytest", "-m", "long or not long", "--numprocesses", "2", "tests/matrix"]],
    "gpu": [["benchmarks.gpu_check"]],
    "gpu-kit": [["scripts.gpu_kit"]],
    "kit-trial": [[*ONE_FILE, "tests/release/test_gpu_kit.py"]],
    "newest": [["scripts.newest"]],
    "installs": [[*ONE_FILE, "tests/release/test_installs.py"]],
}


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
            run(PYTHON, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *step)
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
                ["apt-get", "-qq", *arguments],
                env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
                stdout=subprocess.DEVNULL,
            )
    if not shutil.which("chromium"):
        run(PYTHON, "-m", "playwright", "install", "chromium")


def main() -> None:
    task, *arguments = sys.argv[1:] or [""]
    if task not in TASKS:
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"This needs Python 3.11 to 3.13, and this is {sys.version.split()[0]}.")
    if task == "gpu-kit":
        install("pip")  # It needs nothing else.
    elif task == "train":
        install("run", ["--editable", ".[run]"])
    elif task in ("app", "examples"):
        install("app", ["--editable", "."])
    else:
        # torch goes first, so that no other package pulls in a different one.
        install("dev", [TORCH], ["--editable", ".", "--requirement", "requirements-dev.txt"])
    if task in ("test", "installs"):
        install_browser()
    *first, last = TASKS[task]
    for command in [*first, [*last, *arguments]]:
        run(PYTHON, "-m", *command)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
