"""What must be settled after the install and before the first import."""

import os
import sys
from importlib import metadata


def prepare_runtime(packages: str) -> None:
    for pin in packages.split():
        name, _, wanted = pin.partition("==")
        if (found := _installed_version(name)) != wanted:
            raise RuntimeError(
                f"The install failed: {name} should be {wanted}, and is {found or 'missing'}. Read the "
                "message above. On Kaggle, turn on Internet in the notebook's settings."
            )
    upgraded = (
        "pyarrow",
        "huggingface_hub",
        "tokenizers",
        "transformers",
        "datasets",
        "accelerate",
        "peft",
        "trl",
    )
    for name in upgraded:
        loaded = getattr(sys.modules.get(name), "__version__", None)
        if loaded and loaded != _installed_version(name):
            raise RuntimeError(
                f"{name} {loaded} was loaded before the install replaced it. Choose Runtime > "
                "Restart session and run all (in Jupyter, restart the kernel). This is needed only once."
            )
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="true")
    # One process trains on one GPU; TRL refuses to start when it sees several.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]


def _installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None
