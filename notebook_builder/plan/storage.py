"""Where a run is kept, and how exports leave a runtime whose disk is wiped."""

from pathlib import PurePosixPath
from typing import Literal

from .decision import Choice
from .draft import Draft
from .waiting import whole_minutes

LONG_RUN_MINUTES = 30
DOWNLOAD_GIGABYTES = 1  # Colab does not download files of several GB.


def is_long(plan: Draft) -> bool:
    return whole_minutes(plan)[1] > LONG_RUN_MINUTES


def choose_storage(plan: Draft) -> Choice:
    """What `auto` stands for."""
    folder = PurePosixPath(plan.recipe.output.output_dir)
    if not plan.on_colab:
        return Choice("runtime", "only Colab can mount Drive")
    if folder.is_absolute() or folder.parts[0] == "~" or ".." in folder.parts:
        return Choice("runtime", "the output folder names a place of its own")
    if is_long(plan):
        return Choice("drive", "the run may pass half an hour, and Colab wipes its disk at a disconnect")
    if 4 * plan.trainable_parameters / 1e9 > DOWNLOAD_GIGABYTES:
        return Choice("drive", "the adapter is too large to download from Colab")
    return Choice("runtime", "the run takes under half an hour, and ends with a download")


def export_route(plan: Draft) -> Literal["download", "drive", "hub"] | None:
    """How the merged model and the Ollama folder leave Colab. Other machines keep their disks."""
    output = plan.recipe.output
    if not (plan.on_colab and plan.merging):
        return None
    if (plan.keeps_merged + output.ollama) * plan.merged_gigabytes <= DOWNLOAD_GIGABYTES:
        return "download"
    return "hub" if output.storage == "hub" else "drive"
