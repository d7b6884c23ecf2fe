"""The adapter as one file, which is easier to download than a folder."""

import shutil
from pathlib import Path

from ..training.files import writing


def zip_folder(folder: Path) -> Path:
    with writing(folder.with_suffix(".zip")) as archive:
        shutil.make_archive(str(archive.with_suffix("")), "zip", folder)
    return folder.with_suffix(".zip")
