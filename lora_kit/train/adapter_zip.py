"""An adapter that comes as a zip file, such as the results.zip or adapter.zip of an earlier run."""

import hashlib
import os
import re
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath


def names_a_zip(place: str) -> bool:
    return place.strip().lower().endswith(".zip")


def unzip_adapter(place: str | Path, output_folder: Path | None = None) -> str:
    """The folder that a zipped adapter is unpacked to. A folder or a Hub id comes back as it is."""
    from huggingface_hub import constants

    if not names_a_zip(str(place)) or (file := Path(str(place).strip()).expanduser()).is_dir():
        return str(place)
    if not file.is_file():
        raise RuntimeError(
            f"There is no file {file.absolute()}. Upload it under that name (on Colab, in the Files panel), "
            "and run again. Kaggle unpacks an uploaded zip: there, name its folder under /kaggle/input."
        )
    if output_folder and file.resolve().is_relative_to(output_folder.resolve()):
        raise RuntimeError(
            f"{place} is inside {output_folder}, which this run rearranges. Set another OUTPUT_DIR."
        )
    with file.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()[:16]
    # Named by its content, so that a resumed run finds the same folder and another zip never does.
    folder = Path(constants.HF_HOME, "unzipped-adapters", digest)
    try:
        with zipfile.ZipFile(file) as archive:
            for name, entry in _adapter_entries(archive, str(place)).items():
                if not (folder / name).exists():
                    _unzip_entry(archive, entry, folder / name)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
        raise RuntimeError(
            f"{place} is cut short, damaged or no zip file. Copy it again, and let the upload finish."
        ) from None
    return str(folder)


def _adapter_entries(archive: zipfile.ZipFile, place: str) -> dict[str, zipfile.ZipInfo]:
    """The files beside adapter_config.json, by their bare names, so that none can land elsewhere."""
    paths = {PurePosixPath(entry.filename.replace("\\", "/")): entry for entry in archive.infolist()}
    files = {
        path: entry
        for path, entry in paths.items()
        if entry.file_size and "__MACOSX" not in path.parts and not re.search(r"^\.|:", path.name)
    }
    folders = [path.parent for path in files if path.name == "adapter_config.json"]
    if not folders:
        raise RuntimeError(f"{place} holds no adapter_config.json, so it is not an adapter.")
    # A whole output folder also holds checkpoints, and earlier runs further down.
    depth = min(len(folder.parts) for folder in folders)
    folders = [folder for folder in folders if len(folder.parts) == depth]
    folders = [folder for folder in folders if folder.name == "adapter"] or folders
    if len(folders) > 1:
        raise RuntimeError(f"{place} holds several adapters: {folders[0]} and {folders[1]}. Zip just one.")
    entries = {path.name: entry for path, entry in files.items() if path.parent == folders[0]}
    if entries.keys().isdisjoint(("adapter_model.safetensors", "adapter_model.bin")):
        raise RuntimeError(f"{place} has no weights (adapter_model.safetensors). Zip the whole folder.")
    if any(entry.flag_bits & 1 for entry in entries.values()):
        raise RuntimeError(f"{place} needs a password. Unpack it, and name the folder.")
    return entries


def _unzip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, target: Path) -> None:
    """The file appears only once it is whole, since several processes may unpack at once."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with archive.open(entry) as source, partial.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
