"""The GPU kit's __main__.py: unpacks the kit beside itself, and starts the check with its packages."""

import hashlib
import json
import os
import platform
import runpy
import shutil
import sys
import tarfile
import zipfile
from importlib.util import find_spec
from pathlib import Path


def find_mismatch(needs: dict[str, str]) -> str | None:
    python = ".".join(platform.python_version_tuple()[:2])
    if (found := f"Python {python} on {sys.platform} {platform.machine()}") != (
        wanted := f"Python {needs['python']} on linux x86_64"
    ):
        return f"This kit is for {wanted}, and this is {found}."
    torch = find_spec("torch")
    if not (torch and torch.origin):
        return f"This kit needs torch {needs['torch']}, and {sys.executable} has no torch."
    cuda = runpy.run_path(str(Path(torch.origin).with_name("version.py")))["cuda"]
    if cuda and cuda.partition(".")[0] != needs["cuda"].partition(".")[0]:
        return (
            f"This kit is for CUDA {needs['cuda']}, and torch has {cuda}. Pack it again with --cuda {cuda}."
        )
    return None


def unpack(kit: zipfile.ZipFile, part: str, home: Path) -> Path:
    """Once, and again only when a newer kit differs in this part."""
    files = [file for file in kit.infolist() if file.filename.startswith(f"{part}/")]
    wanted = hashlib.sha256(repr([(file.filename, file.CRC) for file in files]).encode()).hexdigest()
    folder, stamp = home / part, home / f"{part}.stamp"
    if not (folder.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Unpacking into {folder}.", flush=True)
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for file in files:
            if part == "site-packages":
                with tarfile.open(None, "r|xz", kit.open(file)) as archive:
                    archive.extractall(folder, filter="data")
            else:
                kit.extract(file, home)
        stamp.write_text(wanted)
    return folder


def main() -> None:
    path = Path(__file__).absolute().parent
    home = path.with_name(f"{path.stem}-unpacked")
    with zipfile.ZipFile(path) as kit:
        if mismatch := find_mismatch(json.loads(kit.read("needs.json"))):
            sys.exit(mismatch)
        # Under any other name than site-packages, dill would pickle whole modules for datasets, and fail.
        folders = [str(unpack(kit, part, home)) for part in ("source", "site-packages")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
    # A notebook's install cell finds its pins in place, and must not wait for a registry.
    os.environ.update(PIP_NO_INDEX="1", PIP_DISABLE_PIP_VERSION_CHECK="1", HF_HUB_DISABLE_XET="1")
    # -P: in a checkout, the kit's own source must still be what runs.
    check = [sys.executable, "-P", "-m", "benchmarks.gpu_check"]
    defaults = ["--offline", "--as-t4", "--in-pieces", "--models", str(home / "models")]
    os.execv(sys.executable, [*check, *defaults, *(sys.argv[1:] or ["--list"])])


if __name__ == "__main__":
    main()
