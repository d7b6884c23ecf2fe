import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest

from lora_kit.runtime.trackers import prepare_trackers
from tests.kit.hub_fixtures import enter_platform_fixture, hub_fixture  # noqa: F401
from tests.support.hub import StandInHub
from tests.support.tiny_models import make_tiny_model

ROOT = Path(__file__).parents[2]
PINS = json.loads((ROOT / "notebook_builder/catalog/trackers.json").read_text())
RUN_HERE = ["tensorboard", "wandb", "trackio", "mlflow"]
TRACKER_VARIABLES = ("WANDB_", "COMET_", "MLFLOW_", "TRACKIO_", "AZUREML_")

TRAINING = """
import json, sys
from pathlib import Path
from lora_kit.runtime.trackers import prepare_trackers

model, output, *trackers = sys.argv[1:]
prepare_trackers(trackers, output)

import trackio
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

dashboards = []
trackio.utils.is_in_notebook = lambda: True
trackio.show = lambda **options: dashboards.append(options)

settings = SFTConfig(output, max_steps=2, logging_steps=1, report_to=trackers, use_cpu=True, bf16=False)
trainer = SFTTrainer(model, settings, train_dataset=Dataset.from_dict({"text": ["Hello", "Paris"]}))
trainer.train()
losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
Path(output, "result.json").write_text(json.dumps({"losses": losses, "dashboards": dashboards}))
"""


def tensorboard_losses(output):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return [
        event.value for event in EventAccumulator(str(output / "tensorboard")).Reload().Scalars("train/loss")
    ]


def wandb_losses(output):
    from wandb.proto.wandb_internal_pb2 import Record
    from wandb.sdk.internal.datastore import DataStore

    (log,) = output.glob("wandb/offline-run-*/*.wandb")
    store = DataStore()
    store.open_for_scan(str(log))
    items = [item for data in iter(store.scan_data, None) for item in Record.FromString(data).history.item]
    store.close()
    return [float(item.value_json) for item in items if "train/loss" in (item.key, *item.nested_key)]


def trackio_losses(output):
    (database,) = output.glob("trackio/*.db")
    with closing(sqlite3.connect(database)) as connection:
        logged = [
            json.loads(row) for (row,) in connection.execute("SELECT metrics FROM metrics ORDER BY step")
        ]
    return [entry["train/loss"] for entry in logged if "train/loss" in entry]


def mlflow_losses(output):
    (log,) = output.glob("mlruns/*/*/metrics/loss")
    lines = [line.split() for line in log.read_text().splitlines()]  # time, value, step
    return [float(line[1]) for line in sorted(lines, key=lambda line: int(line[2]))]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Two real steps reported to four trackers, with no key and no one to answer a prompt."""
    folder = tmp_path_factory.mktemp("trackers")
    model, output = make_tiny_model(folder / "model", "smollm2"), folder / "my output"
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(TRACKER_VARIABLES)
    }
    environment["WANDB__DISABLE_STATS"] = "true"  # its system monitor can query a cloud's metadata service
    with StandInHub() as hub:
        run = subprocess.run(
            [sys.executable, "-c", TRAINING, model, output, *RUN_HERE],
            env=environment
            | hub.environment(folder / "cache")
            | {"PYTHONPATH": str(ROOT), "HOME": str(folder)},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert run.returncode == 0, run.stderr
    return {
        "output": output,
        "outside": hub.outside_requests,
        **json.loads((output / "result.json").read_text()),
    }


@pytest.mark.model
@pytest.mark.parametrize("read", [tensorboard_losses, wandb_losses, trackio_losses, mlflow_losses])
def test_the_loss_can_be_read_back_from_the_output_folder(trained, read):
    assert len(trained["losses"]) == 2
    assert read(trained["output"]) == pytest.approx(trained["losses"])


@pytest.mark.model
def test_trackers_call_no_one_and_open_no_public_dashboard(trained):
    assert trained["outside"] == []
    assert trained["dashboards"] == []


@pytest.mark.model
def test_the_pins_are_what_was_run_and_have_the_names_transformers_uses():
    from transformers.integrations.integration_utils import INTEGRATION_TO_CALLBACK

    assert PINS.keys() <= INTEGRATION_TO_CALLBACK.keys()
    for package, pinned in (pin.split("==") for name in RUN_HERE for pin in PINS[name]):
        assert version(package) == pinned


@pytest.fixture
def colab(enter_platform):
    for name in [name for name in os.environ if name.startswith(TRACKER_VARIABLES)]:
        del os.environ[name]  # the hub fixture restores the environment
    return enter_platform("colab")


@pytest.mark.parametrize(
    ("tracker", "key", "switch", "offline"),
    [
        ("wandb", "WANDB_API_KEY", "WANDB_MODE", "offline"),
        ("comet_ml", "COMET_API_KEY", "COMET_START_ONLINE", "false"),
    ],
)
def test_a_key_means_online_and_none_means_offline(colab, tmp_path, capsys, tracker, key, switch, offline):
    colab.set({key: "the key"})
    prepare_trackers([tracker], tmp_path)
    assert (os.environ.pop(key), os.environ.get(switch)) == ("the key", None)
    assert "the key" not in capsys.readouterr().out

    colab.set({})
    prepare_trackers([tracker], tmp_path)
    assert os.environ[switch] == offline
    printed = capsys.readouterr().out
    assert "logs offline" in printed
    assert key in printed


def test_comet_collects_neither_the_notebook_nor_cloud_details(colab, tmp_path):
    prepare_trackers(["comet_ml"], tmp_path)
    for extra in ("CODE", "OUTPUT_LOGGER", "ENV_DETAILS"):
        assert os.environ[f"COMET_AUTO_LOG_{extra}"] == "false"


def test_no_secret_is_read_for_a_tracker_that_was_not_chosen(colab, tmp_path):
    prepare_trackers(["tensorboard", "mlflow"], tmp_path)
    assert colab.calls == []


def test_mlflow_follows_the_output_folder_but_keeps_a_users_server(colab, tmp_path):
    for name in ("first", "second"):
        prepare_trackers(["mlflow"], tmp_path / name)
    assert os.environ["MLFLOW_TRACKING_URI"].endswith("second/mlruns")
    os.environ["MLFLOW_TRACKING_URI"] = "sqlite:///mine.db"
    prepare_trackers(["mlflow"], tmp_path)
    assert os.environ["MLFLOW_TRACKING_URI"] == "sqlite:///mine.db"


@pytest.mark.model
def test_trackio_follows_the_output_folder_after_it_was_imported(hub, tmp_path):
    code = """
from lora_kit.runtime.trackers import prepare_trackers

for folder in ("first", "second"):
    prepare_trackers(["trackio"], folder)
    import trackio

    trackio.init(project=folder)
    trackio.log({"loss": 1})
    trackio.finish()
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, check=True, timeout=120)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/trackio/*.db")}
    assert found >= {"first/trackio/first.db", "second/trackio/second.db"}
    assert "first/trackio/second.db" not in found


def test_azure_ml_says_what_is_missing_outside_a_job(colab, tmp_path, capsys):
    prepare_trackers(["azure_ml"], tmp_path)
    assert "AZUREML_RUN_ID is not set" in capsys.readouterr().out
    os.environ["AZUREML_RUN_ID"] = "job"
    prepare_trackers(["azure_ml"], tmp_path)
    assert capsys.readouterr().out == ""
