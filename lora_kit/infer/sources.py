"""From what a user names to an adapter's folder and its config, before anything large is loaded."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..runtime.access import check_file_access
from ..train.adapter_zip import names_a_zip, unzip_adapter
from ..train.adapters import fetch_adapter
from ..train.runs import SEAL, read_manifest
from .config import PREDICTOR_CONFIG, PredictorConfig
from .earlier_adapters import infer_config

WEIGHTS = "adapter_model.safetensors"  # Never adapter_model.bin, which is a pickle.


@contextmanager
def reading(source: str | Path) -> Iterator[None]:
    """Each library has errors of its own for a file that it cannot read."""
    try:
        yield
    except Exception as error:
        cause = f"{type(error).__name__}: {error!s:.300}"
        raise RuntimeError(
            f"The adapter in {source} is damaged, or does not fit its base model. {cause}"
        ) from error


def find_folder(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if path.is_file():
        if not names_a_zip(str(source)):
            raise RuntimeError(f"{source} is no zip file. Name results.zip, adapter.zip or an output folder.")
        path = Path(unzip_adapter(path))
    if path.is_dir():
        return fetch_adapter(path / "adapter" if (path / "adapter").is_dir() else path)
    if names_a_zip(str(source)) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source)):
        raise RuntimeError(f"There is no file or folder {path.absolute()}.")
    check_file_access(str(source), "adapter_config.json")
    return fetch_adapter(source)


def require_whole(adapter: Path, source: str | Path) -> None:
    """Weights with a few wrong bytes still load, and would answer wrongly."""
    checksums = read_manifest(adapter / SEAL).get("checksums", {})
    if missing := [name for name in (WEIGHTS, *checksums) if not (adapter / name).is_file()]:
        raise RuntimeError(f"The adapter in {source} is damaged: it lacks {missing[0]}. Copy it again.")
    with (adapter / WEIGHTS).open("rb") as file:
        if WEIGHTS in checksums and hashlib.file_digest(file, "sha1").hexdigest() != checksums[WEIGHTS]:
            raise RuntimeError(
                f"The adapter in {source} is damaged: {WEIGHTS} is not as it was saved. Copy it again, "
                f"or delete {SEAL} if you changed it yourself."
            )


def open_adapter(source: str | Path, **changes: object) -> tuple[Path, PredictorConfig]:
    """`changes` replace fields of the config."""
    adapter = find_folder(source)
    require_whole(adapter, source)
    is_saved = (adapter / PREDICTOR_CONFIG).exists()
    with reading(source):
        config = PredictorConfig.read(adapter) if is_saved else infer_config(adapter)
    if not (is_saved or changes) and config.predictor in ("TextPredictor", "ImagePredictor"):
        print(
            f"⚠️ {source} has no {PREDICTOR_CONFIG}. If its training rows had a system prompt, tools or labels, "
            "pass those in."
        )
    if "base_model" in changes:  # The commit is one of the other repository.
        config.revision = None
    return adapter, replace(config, **changes)  # type: ignore[arg-type]
