"""Packs the GPU check into one file, for a Linux machine that has Python and torch but no network.

python -m scripts.gpu_kit [--output dist/gpu-kit.pyz] [--cuda 13.0]
"""

import argparse
import json
import sys
import zipfile
from pathlib import Path

from .environments import ROOT
from .gpu_kit_wheels import CUDA, PYTHON, TORCH, download_wheels, shrink

LIMIT_MIB = 55
SOURCES = ("notebook_builder", "lora_kit", "templates", "benchmarks", "tests/support")


def write_kit(path: Path, packages: Path, cuda: str) -> Path:
    """A ZIP that Python can start. Raises ValueError, and leaves no kit, if it is over the limit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sources = [file for folder in SOURCES for file in sorted((ROOT / folder).rglob("*")) if file.is_file()]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as kit:
        kit.write(Path(__file__).with_name("gpu_kit_start.py"), "__main__.py")
        kit.writestr("needs.json", json.dumps({"python": PYTHON, "torch": TORCH, "cuda": cuda}))
        for file in [ROOT / "tests/__init__.py", *sources]:
            if "__pycache__" not in file.parts:
                kit.write(file, f"source/{file.relative_to(ROOT).as_posix()}")
        kit.write(packages, f"site-packages/{packages.name}", zipfile.ZIP_STORED)
    if (size := path.stat().st_size / 2**20) >= LIMIT_MIB:
        path.unlink()
        raise ValueError(
            f"The kit would take {size:.1f} MiB, and must stay under {LIMIT_MIB}. "
            "Add to NEVER_USED in scripts/gpu_kit_wheels.py."
        )
    return path


def pack(path: Path, cuda: str = CUDA) -> Path:
    return write_kit(path, shrink(download_wheels(), cuda), cuda)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("dist/gpu-kit.pyz"))
    parser.add_argument("--cuda", default=CUDA, help="torch.version.cuda on that machine")
    options = parser.parse_args()
    try:
        kit = pack(options.output, options.cuda)
    except (ValueError, OSError) as error:
        sys.exit(str(error))
    print(
        f"Wrote {kit}: {kit.stat().st_size / 2**20:.1f} MiB, for Python {PYTHON} with torch {TORCH} and CUDA "
        f"{options.cuda}.\nThere, `python {kit.name}` lists its pieces."
    )


if __name__ == "__main__":
    main()
