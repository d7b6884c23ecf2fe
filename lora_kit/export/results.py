"""Getting a run's results off a runtime whose disk is wiped."""

import shutil
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from ..runtime.hosts import flush_drive, hosted_platform, mount_drive
from ..runtime.library import library_files
from ..runtime.process import is_script
from ..train.files import atomic_write, list_files_under
from ..train.output_folder import INDEX, REVIEW_FILES

# By name, since the folder may hold another project's files too.
RESULTS = (
    "adapter",
    "report.json",
    "README.md",
    "predictions.csv",
    "answers.csv",
    "answers.xlsx",
    *REVIEW_FILES,
)


def write_zip(path: Path, root: Path, files: Sequence[Path]) -> Path:
    """With this library, so that whoever gets the zip can use the model."""
    with atomic_write(path) as place, zipfile.ZipFile(place, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(root))
        for name, file in library_files().items():
            archive.write(file, name, zipfile.ZIP_DEFLATED)
    return path


def zip_results(folder: Path, others: Sequence[str] = ()) -> Path:
    """The adapter, the report, the card and the answers, with the named files and exports."""
    files = [file for name in (*RESULTS, INDEX, *others) for file in list_files_under(folder / name)]
    (folder / "run.json").touch()  # It marks the folder's files as this notebook's.
    return write_zip(folder / "results.zip", folder, files)


def zip_adapter(folder: Path) -> None:
    """Write adapter.zip, which holds none of the rows."""
    print(
        "Saved", write_zip(folder / "adapter.zip", folder / "adapter", list_files_under(folder / "adapter"))
    )


def download_results(folder: Path, others: Sequence[str] = ()) -> None:
    """Write results.zip, with the `others` of the folder too. On Colab, have the browser download it."""
    path = zip_results(folder, others)
    print(f"Saved {path}.")
    if hosted_platform() == "colab" and not is_script():
        from google.colab import files

        # Colab reads the file only after the last cell has ended, when Drive may be unmounted.
        files.download(shutil.copy(path, tempfile.mkdtemp()))
        print("Its download starts when no cell is running. If it does not, run this cell again.")


def copy_exports_to_drive(folder: Path, exports: Sequence[str], my_drive: Path | None, identity: str) -> None:
    """Copy exports that are too large for Colab to download to Google Drive.

    They go beside those of other runs, never over them.
    """
    if hosted_platform() != "colab" or (my_drive and folder.is_relative_to(my_drive)):
        return
    paths = [folder / name for name in exports if (folder / name).exists()]
    needed = sum(file.stat().st_size for path in paths for file in list_files_under(path))
    if not my_drive:
        remedy = "Run the Google Drive cell and allow Drive"
    elif shutil.disk_usage(mount_drive()).free < needed:
        remedy = f"Make room for {needed / 1e9:.1f} GB on Drive"
    else:
        place = my_drive / f"{folder.name}-{identity}"
        for path in paths:
            place.mkdir(exist_ok=True)
            with atomic_write(place / path.name) as copy:
                shutil.copytree(path, copy)
            print(f"Copied {path.name} to Drive, into {place.name}.")
        flush_drive()
        return
    print(
        f"⚠️ Too large to download, and only on this runtime's disk: {', '.join(exports)}. "
        f"{remedy}, or set TO_HUB = True. Then run this cell again."
    )
