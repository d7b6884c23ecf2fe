"""Before and after trainer.train(): taking a run up where it was left, and saving its adapter."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from unittest.mock import patch

import torch
from peft import set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import Trainer

from ..runtime.wording import run_again
from .base_settings import BASE_SETTINGS, save_base_settings
from .files import atomic_write
from .identity import live_settings
from .runs import Run

# The scaler halves torch's 65,536 until the gradients fit, and each halving costs a short run a step.
INITIAL_LOSS_SCALE = 2.0**11


def prepare_to_resume(
    trainer: Trainer, run: Run, load: Callable[[Path], Mapping[str, torch.Tensor]] = load_file
) -> None:
    """Has the trainer write its checkpoints as the run's. A finished run's weights are loaded instead."""
    if Path(trainer.args.output_dir) != run.folder:
        raise RuntimeError(f"To save elsewhere, change OUTPUT_DIR in the settings, then {run_again()}.")
    run.settings = live_settings(trainer)
    if run.resume_point and run.progress["finished"]:
        print("This run is finished already, so it is not trained again. Change a setting for a new one.")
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


def save_adapter(trainer: Trainer, run: Run, finish: Callable[[Path], object] = lambda _: None) -> None:
    """`finish` may add to the adapter's folder, or change it, before that is sealed."""
    trainer.optimizer = trainer.lr_scheduler = None  # Their memory is needed for measuring.
    trainer.callback_handler.optimizer = trainer.callback_handler.lr_scheduler = None
    trainer.accelerator.free_memory()
    is_saved = run.resume_point == run.adapter and (run.adapter / BASE_SETTINGS).exists()
    if trainer.args.should_save and not is_saved:
        with atomic_write(run.adapter) as adapter:
            trainer.model.save_pretrained(adapter)
            trainer.processing_class.save_pretrained(adapter)
            if trainer.model.can_generate():
                trainer.model.generation_config.to_json_file(adapter / "generation_config.json")
            save_base_settings(adapter, trainer.model)
            finish(adapter)
            run.seal(adapter)
            # The first is PEFT's blank form. The others describe the adapter that this one replaces.
            described = [run.folder / name for name in ("README.md", "report.json", "predictions.csv")]
            for outdated in (adapter / "README.md", *described):
                outdated.unlink(missing_ok=True)
