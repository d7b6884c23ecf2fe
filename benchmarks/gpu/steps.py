"""What the cases do that need more than one plain run."""

import json
import math
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from notebook_builder import check

from ..training_speed import compare
from .notebook_process import Conditions, run_notebook
from .trial import SkippedError, Trial, require_packages

if TYPE_CHECKING:
    from torch import Tensor

ADAPTER = "adapter_model.safetensors"
BATCH = "training.per_device_train_batch_size"


def hold_to_estimate(trial: Trial) -> None:
    trial.train()
    if not (memory := trial.result["measured"]):
        raise SkippedError("The notebook ran, but only a GPU counts its memory.")
    ratio = memory["allocated_gib"] / trial.result["estimated"]["allocated_gib"]
    trial.note(memory_ratio=ratio)
    trial.expect(abs(ratio - 1) <= 0.1, f"Tensors took {ratio:.2f} times their estimate.")


def step_down(trial: Trial) -> None:
    """The card is left the room that half the batch needs, so that it really runs out."""
    recipe = trial.recipe()
    batch, accumulation = recipe.get(BATCH), recipe.get("training.gradient_accumulation_steps")
    room = check(recipe.override({BATCH: batch // 2})).to_dict()["memory"]["peak_gib"]
    trial.note(cap_gib=room)
    trial.train(cap_gib=room)
    if trial.tiny or not trial.on_gpu:
        raise SkippedError("The notebook ran, but only a full-size model on a GPU runs out of memory.")
    used = trial.result["used"]
    trial.expect(used["per_device_train_batch_size"] < batch, f"Batch {batch} fitted in {room:.2f} GiB.")
    rows = used["per_device_train_batch_size"] * used["gradient_accumulation_steps"]
    trial.expect(rows == batch * accumulation, f"A step has {rows} rows, and had {batch * accumulation}.")


def resume(trial: Trial) -> None:
    """A run that is killed and started again must end where an unbroken one does."""
    from safetensors.torch import load_file

    schedule = {"training.max_steps": 8, "training.save_steps": 4}
    trial.train(schedule)
    unbroken = shutil.move(trial.output, trial.folder / "unbroken")
    trial.run(trial.recipe(schedule), cut_off_at_step=6)
    trial.train(schedule)
    step = trial.result["report"]["resumed_from_step"]
    trial.expect(step == 4, f"It went on from step {step}, and its checkpoint was of step 4.")
    first, second = (load_file(Path(folder, "adapter", ADAPTER)) for folder in (unbroken, trial.output))
    learned = [name for name in first if "lora_B" in name]  # These start at zero.
    apart = math.hypot(*(float((first[name] - second[name]).norm()) for name in learned))
    distance = apart / math.hypot(*(float(first[name].norm()) for name in learned))
    trial.note(distance_from_unbroken=distance)
    # A GPU adds in no fixed order, so even two unbroken runs differ a little.
    trial.expect(distance <= 0.05, f"The resumed adapter is {distance:.0%} away from an unbroken run's.")


def merge(trial: Trial) -> None:
    trial.train({"output.merge": True})
    judge_merge(trial)


def as_trained(weight: "Tensor", adapter: Path) -> "Tensor":
    """Through the layer that bitsandbytes trains with, and back."""
    import torch
    from bitsandbytes.functional import dequantize_4bit
    from bitsandbytes.nn import Params4bit

    from lora_kit.train.base_settings import read_base_settings

    dtype, settings = read_base_settings(adapter)
    if not settings:
        return weight
    packed = Params4bit(
        weight.to(dtype),
        quant_type=settings.get("bnb_4bit_quant_type", "fp4"),
        compress_statistics=settings.get("bnb_4bit_use_double_quant", False),
    ).to("cuda" if torch.cuda.is_available() else "cpu")
    return dequantize_4bit(packed.data, packed.quant_state).cpu()


def judge_merge(trial: Trial) -> None:
    """Layers from all over the merged model, against the sum worked out here."""
    from huggingface_hub import snapshot_download
    from safetensors.torch import load_file

    base = Path(trial.model)
    if not base.is_dir():
        base = Path(snapshot_download(trial.model, allow_patterns="*.safetensors"))
    config = json.loads((trial.output / "adapter/adapter_config.json").read_text("utf-8"))
    adapter = load_file(trial.output / "adapter" / ADAPTER)
    names = [name for name in sorted(adapter) if "lora_B" in name]
    errors = []
    for name in names[:: max(1, len(names) // 16)]:
        key = name.removeprefix("base_model.model.").replace(".lora_B", "")
        before, after = (
            next(tensors[key] for file in folder.glob("*.safetensors") if key in (tensors := load_file(file)))
            for folder in (base, trial.output / "merged")
        )
        before = as_trained(before, trial.output / "adapter")
        change = adapter[name].float() @ adapter[name.replace("lora_B", "lora_A")].float()
        wanted = (before.float() + change * config["lora_alpha"] / config["r"]).to(after.dtype).float()
        errors.append(float((after - wanted).norm() / (before.to(after.dtype) - wanted).norm()))
    trial.note(merge_error=max(errors))
    trial.expect(all(error <= 0.05 for error in errors), "The merged weights are not base plus adapter.")


def classify(trial: Trial) -> None:
    require_packages("labels")
    # The head starts at zero and must move before the adapter can, so a tiny run's two steps are too few.
    trial.train({"training.max_steps": 10})
    confidence = trial.result["report"]["after"]["confidence"]
    trial.expect(confidence is not None and 0 < confidence <= 1, f"The mean confidence is {confidence}.")


def on_clips(trial: Trial) -> None:
    on_media(trial)
    error_rate = trial.result["report"]["after"]["wer"]
    trial.expect(
        error_rate is not None and math.isfinite(error_rate), f"The word error rate is {error_rate}."
    )


def on_media(trial: Trial) -> None:
    trial.train({"data.max_rows": 20 if trial.tiny else 80})
    if memory := trial.result["measured"]:
        trial.note(memory_ratio=memory["allocated_gib"] / trial.result["estimated"]["allocated_gib"])


def on_and_off(trial: Trial) -> None:
    """The case's speed-up, and then the same batches with its line deleted from the notebook."""
    trial.train()
    fast, checked = trial.result["report"], trial.result["speedups"]
    if checked is None:
        raise SkippedError("The notebook ran, but its plan had no use for this speed-up.")
    shutil.rmtree(trial.output)
    path = trial.folder / "plain.ipynb"
    path.write_text(
        (trial.folder / "notebook.ipynb").read_text("utf-8").replace('"speed_up(', '"# speed_up('), "utf-8"
    )
    run_notebook(path, Conditions(trial.as_t4), {})
    plain = json.loads((trial.output / "report.json").read_text("utf-8"))
    ratio = (fast["after"]["loss"] or math.nan) / plain["after"]["loss"]
    trial.note(speed_ratio=fast["tokens_per_second"] / plain["tokens_per_second"], loss_ratio=ratio)
    trial.expect(abs(ratio - 1) <= 0.02, f"The held-out loss is {ratio:.2f} times that of the plain path.")


def generate(trial: Trial) -> None:
    """The trained adapter answers as many rows as fill the card, and again in plain batches."""
    trial.train({"training.max_steps": 2})
    figures, path = trial.folder / "generation.json", trial.folder / "generation.ipynb"
    arguments = (str(trial.output), *((40, 4) if trial.tiny else (512, 48)), str(figures))
    lines = [
        "import lora_kit",
        "lora_kit.prepare_runtime('')",
        "from benchmarks.gpu.generation import compare",
        f"compare{arguments!r}",
    ]
    cell = {"cell_type": "code", "id": "generate", "source": ["\n".join(lines)]}
    path.write_text(json.dumps({"cells": [cell]}), "utf-8")
    run_notebook(path, Conditions(trial.as_t4), {})
    trial.note(**(found := json.loads(figures.read_text("utf-8"))))
    gap = found["log_prob_gap"]
    trial.expect(gap <= 0.05, f"A token's log-probability is {gap:.2f} from that of a plain pass.")


def race_plain_trl(trial: Trial) -> None:
    train, held_out = (trial.rows(count, count) for count in (24 if trial.tiny else 96, 8))
    trial.result["speed"] = compare(
        trial.folder, trial.model, train, held_out, trial.rounds, trial.planned_as, trial.as_t4
    )
