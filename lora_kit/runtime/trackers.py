"""Setting experiment trackers up, so that none waits for a login and all follow the output folder."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .hosts import find_secret, how_to_add_secret


def log_online_or_offline(tracker: str, key_name: str, offline: dict[str, str], folder: Path) -> None:
    if offline.items() <= os.environ.items():
        print(f"{tracker} logs offline, in {folder}.")
    elif key := find_secret(key_name):
        os.environ[key_name] = key
    else:
        os.environ.update(offline)
        print(
            f"{tracker} has no key, so it logs offline, in {folder}. "
            f"To log online, {how_to_add_secret(key_name)}, then restart the session."
        )


def _move_trackio(old: Path, new: Path) -> None:
    """Trackio reads its folder as it is imported, into constants of several modules."""
    for module in [module for name, module in sys.modules.items() if name.partition(".")[0] == "trackio"]:
        for name, value in list(vars(module).items()):
            if isinstance(value, Path) and value.is_relative_to(old):
                setattr(module, name, new / value.relative_to(old))


def prepare_trackers(
    report_to: list[str],
    output_dir: str | Path,
    project: str = "",
    logging_dir: str = "",
    wandb_entity: str = "",
    wandb_group: str = "",
    wandb_tags: Sequence[str] = (),
) -> None:
    """Set the trackers up so that none waits for a login. Call it before trl, which imports them."""
    folder = Path(output_dir).resolve()
    if report_to:
        folder.mkdir(parents=True, exist_ok=True)
    names = {
        **dict.fromkeys(("WANDB_PROJECT", "MLFLOW_EXPERIMENT_NAME", "COMET_PROJECT_NAME"), project),
        "WANDB_ENTITY": wandb_entity,
        "WANDB_RUN_GROUP": wandb_group,
        "WANDB_TAGS": ",".join(wandb_tags),
    }
    os.environ.update({name: value for name, value in names.items() if value})
    if "tensorboard" in report_to:
        # In a shared folder, each run needs one of its own to show as a curve of its own.
        logs = (
            Path(logging_dir).expanduser().resolve() / folder.name if logging_dir else folder / "tensorboard"
        )
        os.environ["TENSORBOARD_LOGGING_DIR"] = str(logs)
        print(f"TensorBoard logs in {logs}.")
    if "wandb" in report_to:
        if earlier := sys.modules.get("wandb"):  # Its open run would take in the next one's curves.
            earlier.teardown()
        os.environ.update(WANDB_DIR=str(folder), WANDB_ERROR_REPORTING="false")
        log_online_or_offline(
            "Weights & Biases", "WANDB_API_KEY", {"WANDB_MODE": "offline"}, folder / "wandb"
        )
    if "comet_ml" in report_to:
        os.environ.update(COMET_OFFLINE_DIRECTORY=str(folder / "comet"), COMET_ERROR_TRACKING_ENABLE="false")
        # Comet would otherwise keep the notebook's code and output, with your rows in them, and ask
        # the cloud's metadata service about this machine.
        for extra in ("CODE", "OUTPUT_LOGGER", "ENV_DETAILS"):
            os.environ[f"COMET_AUTO_LOG_{extra}"] = "false"
        log_online_or_offline("Comet", "COMET_API_KEY", {"COMET_START_ONLINE": "false"}, folder / "comet")
    if "mlflow" in report_to:
        os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_ALLOW_FILE_STORE="true")
        if os.environ.get("MLFLOW_TRACKING_URI", "file:").startswith("file:"):  # a server of yours is kept
            os.environ["MLFLOW_TRACKING_URI"] = (folder / "mlruns").as_uri()
            if earlier := sys.modules.get("mlflow"):  # It keeps the place that it was first given.
                earlier.set_tracking_uri(os.environ["MLFLOW_TRACKING_URI"])
            print(f"MLflow logs in {folder / 'mlruns'}.")
    if "trackio" in report_to:
        os.environ["TRACKIO_DIR"] = str(folder / "trackio")
        import trackio

        _move_trackio(trackio.utils.TRACKIO_DIR, folder / "trackio")
        # On Colab and Kaggle its embedded dashboard would open a public link that can also write.
        trackio.init = functools.partial(trackio.init, embed=False)
        print(f"Trackio logs in {trackio.utils.TRACKIO_DIR}. To see the curves, run trackio.show().")
    if "azure_ml" in report_to and "AZUREML_RUN_ID" not in os.environ:
        print(
            "Azure ML keeps nothing here: AZUREML_RUN_ID is not set. Submit this as an Azure ML job for that."
        )
