"""A folder that is ready to be a Gradio Space. It holds what the Hub would get of an adapter, and so no rows."""

import importlib.metadata
import re
import shutil
from pathlib import Path

from ..infer.config import PredictorConfig
from ..infer.loading import predictor_class
from ..runtime.library import library_files
from ..train.files import atomic_write
from .hub_storage import PUBLISHED_FILES
from .usage import requirements_of

FILE_READERS = ("chardet", "openpyxl", "pyarrow")
HEADER = """---
title: A fine-tuned model
sdk: gradio
sdk_version: {gradio}
python_version: "3.12"
app_file: app.py
---

`app.py` serves the LoRA adapter in `adapter/`. If its base model is gated, add the secret `HF_TOKEN`.
"""


def write_space(adapter: Path, config: PredictorConfig, app: Path, folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise RuntimeError(f"{folder} exists already. Name a new folder.")
    if predictor_class(config).has_index:
        raise RuntimeError(
            "This model answers from your passages, which a Space would publish. Leave out --space."
        )
    published = [file for file in adapter.iterdir() if re.fullmatch(PUBLISHED_FILES, file.name)]
    files = {"app.py": app, **library_files(), **{f"adapter/{file.name}": file for file in published}}
    with atomic_write(folder.absolute()) as place:
        for name, file in files.items():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, place / name)
        config.save(place / "adapter")
        (place / "README.md").write_text(HEADER.format(gradio=importlib.metadata.version("gradio")))
        pins = requirements_of(predictor_class(config), config, *FILE_READERS)
        (place / "requirements.txt").write_text("".join(f"{pin}\n" for pin in pins))
