"""Python environments apart from .venv. The large ones are kept between runs, in ~/.cache/lora-notebook."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KEPT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lora-notebook"


def copy_checkout(folder: Path) -> Path:
    """The files as they are now, without what git ignores."""
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().splitlines()]
    return shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", *ignored))


def make_environment(folder: Path, interpreter: str | Path = sys.executable) -> Path:
    """An empty environment, in place of any that was there. Returns its Python."""
    subprocess.run([interpreter, "-m", "venv", "--clear", folder], check=True)
    return python_of(folder)


def python_of(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def pip_install(python: Path, *arguments: str | Path) -> None:
    command = [python, "-m", "pip", "install", "-qq", "--disable-pip-version-check", *arguments]
    subprocess.run(command, check=True)


def installed_versions(python: Path) -> dict[str, str]:
    """By each package's name in lower case, with hyphens."""
    listed = subprocess.check_output(
        [python, "-I", "-m", "pip", "list", "--format", "json", "--disable-pip-version-check"]
    )
    return {package_name(package["name"]): package["version"] for package in json.loads(listed)}


def package_name(name: str) -> str:
    return name.lower().replace("_", "-")


def find_python(version: str) -> Path:
    """Python of a version such as 3.13: from the PATH, or else from conda-forge."""
    name = f"python{version}"
    # pyenv puts the name on the PATH also when it will not run it.
    if (found := shutil.which(name)) and not subprocess.run([found, "-V"], capture_output=True).returncode:
        return Path(found)
    folder = KEPT / name
    if not (folder / "bin" / name).exists():
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
        if not conda:
            raise RuntimeError(f"This needs {name} on the PATH, or micromamba, mamba or conda to fetch it.")
        channel = ["--override-channels", "--channel", "conda-forge"]
        subprocess.run(
            [conda, "create", "--yes", "--quiet", "--prefix", folder, *channel, f"python={version}"],
            check=True,
        )
    return folder / "bin" / name
