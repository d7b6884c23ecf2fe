"""Whether what the recipe wants saved, exported or uploaded can be, known before the training is spent."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from lora_kit.export.ollama import OLLAMA_ROUTES

from ...problems import error, notice, warning
from ...recipe import Fix, Problem
from ...recipe.outputs import HUB_NAME
from ...recipe.problems import quote
from ..kaggle_size import fits_kaggle
from ..plan import Plan
from ..storage import export_route

MY_DRIVE = "/content/drive/MyDrive"
FREE_DRIVE_GIGABYTES = 15
MERGE_ONLY = Fix("Save only the merged model", {"output.ollama": False, "output.merge": True})
ONE_T4 = {"hardware.gpu": "T4", "hardware.num_gpus": "auto"}


def check_outputs(plan: Plan) -> Iterator[Problem]:
    output, model = plan.recipe.output, plan.model
    yield from _check_kaggle_size(plan)
    yield from _check_kaggle_disk(plan)
    uses_hub = output.push_to_hub or output.storage == "hub"
    if uses_hub and not re.fullmatch(f"(?:{HUB_NAME}/)?{HUB_NAME}", plan.repository):
        message = f"The folder's name {quote(plan.repository)} cannot name a Hub repository. Try my-model."
        yield error("bad_repository_name", "output.hub_model_id", message)
    folder = PurePosixPath(output.output_dir)
    if folder.is_relative_to(MY_DRIVE):
        inside = {"output.storage": "drive", "output.output_dir": "/".join(folder.parts[4:])}
        message = (
            "To save on Google Drive, set output.storage to drive, and name just the folder inside My Drive."
        )
        fixes = (Fix("Save on Drive", inside),) if inside["output.output_dir"] else ()
        yield error("drive_path_as_folder", "output.output_dir", message, *fixes)
    elif output.storage == "drive" and (folder.is_absolute() or ".." in folder.parts):
        message = f"{quote(output.output_dir)} will not do on Drive: use a folder inside My Drive, such as runs/first."
        yield error("folder_outside_drive", "output.output_dir", message)
    if export_route(plan) == "drive" and plan.export_gigabytes > FREE_DRIVE_GIGABYTES - 2:
        message = (
            f"The exported model takes about {plan.export_gigabytes:.0f} GB beside the checkpoints, and a free "
            f"Drive holds {FREE_DRIVE_GIGABYTES}. With checkpoints on the Hub, it goes there too."
        )
        fix = Fix("Keep them on the Hub", {"output.storage": "hub"})
        yield warning("drive_too_small", "output.storage", message, fix)
    if output.storage in ("drive", "hub") and plan.recipe.training.save_strategy == "no":
        fix = Fix("Save checkpoints", {"training.save_strategy": "steps"})
        message = "With no checkpoints, a broken run starts over."
        yield warning("no_checkpoints", "training.save_strategy", message, fix)
    if plan.merging and (model.mxfp4 or (model.prequantized and not model.base_model)):
        message = f"Merging needs a 16-bit base, and none is known for {model.id}. Train that base instead."
        yield error("merge_needs_base", "output.merge" if plan.keeps_merged else "output.ollama", message)
    elif output.ollama and not model.known:
        message = (
            f"Whether Ollama takes {model.id} could not be checked. The merged model is saved either way."
        )
        yield notice("ollama_unchecked", "output.ollama", message)
    elif output.ollama and (obstacle := _ollama_obstacle(plan)):
        yield error("ollama_unsupported", "output.ollama", obstacle, MERGE_ONLY)


def check_output_folder(plan: Plan, file_in_the_way: Path | None) -> Iterator[Problem]:
    """A run for a GPU is taken to be for another machine, whose files cannot be seen from here."""
    output = plan.recipe.output
    if file_in_the_way and plan.gpu.is_cpu and output.storage != "drive":
        message = (
            f"{quote(str(file_in_the_way))} is a file, and the run needs a folder there. Choose another name."
        )
        yield error("file_in_the_way", "output.output_dir", message)


def _check_kaggle_size(plan: Plan) -> Iterator[Problem]:
    recipe = plan.recipe
    if recipe.on_kaggle and not fits_kaggle(recipe):
        longest = max(recipe.changes(), key=lambda key: len(str(recipe.get(key))))
        message = "This text is too long: Kaggle refuses a notebook of 1 MB. Shorten it, or plan for Colab."
        yield error("too_large_for_kaggle", longest, message, Fix("Plan for Colab's T4", ONE_T4))


def _check_kaggle_disk(plan: Plan) -> Iterator[Problem]:
    output = plan.recipe.output
    if plan.merges_on_temporary_disk and _fits_disk(plan):
        message = (
            "Kaggle's output folder has no room for the merged model beside the Ollama folder. The merged "
            "model goes on the temporary disk, and is not kept."
        )
        yield notice("merged_not_kept", "output.ollama", message)
    if _fits_disk(plan):
        return
    smaller = [
        Fix("Save only the Ollama folder", {"output.merge": False}),
        Fix("Save only the merged model", {"output.ollama": False}),
    ]
    fixes = smaller if plan.keeps_merged and output.ollama else []
    fixes.append(Fix("Save only the adapter", {"output.merge": False, "output.ollama": False}))
    fixes = [fix for fix in fixes if _fits_disk(replace(plan, recipe=plan.recipe.override(fix.changes)))]
    if not fixes:
        elsewhere = {"output.output_dir": f"/tmp/{PurePosixPath(output.output_dir).name}"}
        fixes = [Fix("Work in /tmp, and push the adapter", elsewhere | {"output.push_to_hub": True})]
    needs = f"The checkpoints take {plan.checkpoint_gigabytes:.1f} GB"
    if plan.export_gigabytes:
        needs += f" and the exported model {plan.export_gigabytes:.1f} GB"
    key = "output.merge" if plan.keeps_merged else "output.ollama" if output.ollama else "output.output_dir"
    message = f"{needs}, and Kaggle's output folder holds {plan.disk_gigabytes} GB."
    yield (error if plan.model.known else warning)("kaggle_disk_too_small", key, message, *fixes)


def _fits_disk(plan: Plan) -> bool:
    return plan.checkpoint_gigabytes + plan.export_gigabytes <= plan.disk_gigabytes


def _ollama_obstacle(plan: Plan) -> str | None:
    model, recipe = plan.model, plan.recipe
    if recipe.model.chat_template == "none":
        return "Ollama runs chat models, and this one is trained without a chat template."
    if model.model_type not in OLLAMA_ROUTES or model.moe or (model.hybrid and "granite" in model.model_type):
        return f"The notebook cannot convert this {model.model_type} model. llama.cpp may, from the merged model."
    trains_head = {"lm_head", "embed_tokens"} & {
        name.rpartition(".")[2] for name in plan.lora.modules_to_save
    }
    if trains_head and model.model_type in ("gemma2", "gemma4", "lfm2"):
        return f"Ollama ties this model's output layer to its embeddings, so a trained {min(trains_head)} is lost."
    if model.model_type == "gemma4" and recipe.model.chat_template == "chatml":
        return "Ollama always uses Gemma 4's own chat format, so it cannot run a model trained on ChatML."
    return None
