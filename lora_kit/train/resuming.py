"""Taking a run up where it was left."""

import functools
from pathlib import Path
from unittest.mock import patch

import torch
from peft import set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import Trainer

from ..runtime.process import run_again
from .adapters import AdapterStart
from .files import atomic_write
from .identity import live_settings
from .runs import Run

# The scaler halves torch's 65,536 until the gradients fit, and each halving costs a short run a step.
INITIAL_LOSS_SCALE = 2.0**11


def prepare_to_resume(trainer: Trainer, run: Run, start: AdapterStart | None = None) -> None:
    """Has the trainer write its checkpoints as the run's. A finished run's weights are loaded instead."""
    if Path(trainer.args.output_dir) != run.folder:
        raise RuntimeError(f"To save elsewhere, change OUTPUT_DIR in the settings, then {run_again()}.")
    run.settings = live_settings(trainer)
    if run.resume_point and run.progress["finished"]:
        print("This run is finished already, so it is not trained again. Change a setting for a new one.")
        load = start.read if start else load_file
        set_peft_model_state_dict(trainer.model, load(run.resume_point / "adapter_model.safetensors"))
    elif run.resume_point:
        print(f"Continuing from step {run.progress['steps']}.")

    def save_checkpoint(*arguments: object) -> None:
        path = run.folder / f"checkpoint-{trainer.state.global_step}"
        if path.exists() and not run.owns(path):
            print(f"{path.name} was not this run's, and is now in {run.put_aside([path], None)}.")
        with atomic_write(path) as place, patch.object(trainer.args, "output_dir", str(place.parent)):
            plain_save(*arguments)

    plain_save, trainer._save_checkpoint = trainer._save_checkpoint, save_checkpoint
    if not trainer.args.fp16:
        trainer._load_scaler = lambda _: None  # The checkpoint may be from a GPU that used float16.
    elif not trainer.accelerator.native_amp:  # Accelerate casts to float16 only on a GPU.
        trainer.train = torch.autocast("cpu", torch.float16, cache_enabled=False)(trainer.train)
    elif (scaler := trainer.accelerator.scaler).get_scale() == 2.0**16:
        scaler.load_state_dict(scaler.state_dict() | {"scale": INITIAL_LOSS_SCALE})
    only_trained = {"selected_adapters": ["default"], "save_embedding_layers": False}
    trainer.model.save_pretrained = functools.partial(trainer.model.save_pretrained, **only_trained)
