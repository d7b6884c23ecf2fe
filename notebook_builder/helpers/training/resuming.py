"""Before and after trainer.train(): taking a run up where it was left, and saving its adapter."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from accelerate.utils import gather_object, wait_for_everyone
from peft import PeftModel, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import Trainer

from .files import naming_a_full_disk, writing
from .runs import Run


def load_weights(model: PeftModel, saved: Path) -> None:
    set_peft_model_state_dict(model, load_file(saved / "adapter_model.safetensors"))


def prepare_to_resume(
    trainer: Trainer, run: Run, load: Callable[[PeftModel, Path], None] = load_weights
) -> None:
    """Has the trainer write its checkpoints as the run's. A finished run's weights are loaded instead."""
    model, save_checkpoint = trainer.model, trainer._save_checkpoint
    if Path(trainer.args.output_dir) != run.folder:
        raise RuntimeError("To save elsewhere, change OUTPUT_DIR in the settings, then Run all.")
    if run.resume_point and run.progress["finished"]:
        print("This run is finished already, so it is not trained again. Change a setting for a new one.")
        (load if run.resume_point == run.adapter else load_weights)(model, run.resume_point)
    elif run.resume_point:
        print(f"Continuing from step {run.progress['steps']}.")

    def save_as_ours(*arguments: object) -> None:
        checkpoint = run.folder / f"checkpoint-{trainer.state.global_step}"
        if trainer.args.should_save:
            run.begin(checkpoint)
        wait_for_everyone()
        with naming_a_full_disk(checkpoint):
            save_checkpoint(*arguments)

    trainer._save_checkpoint = save_as_ours
    trainer.create_model_card = lambda **_: None  # TRL would overwrite README.md at each checkpoint.
    if not trainer.args.fp16:
        trainer._load_scaler = lambda _: None  # The checkpoint may be from a GPU that used float16.
    elif not trainer.accelerator.native_amp:  # Accelerate casts to float16 only on a GPU.
        trainer.train = torch.autocast("cpu", torch.float16, cache_enabled=False)(trainer.train)
    model.save_pretrained = partial(
        model.save_pretrained, selected_adapters=["default"], save_embedding_layers=False
    )


def save_adapter(trainer: Trainer, run: Run, convert: Callable[[Path], None] = lambda _: None) -> None:
    model = trainer.model
    trainer.optimizer = trainer.lr_scheduler = None  # Their memory is needed for measuring.
    trainer.callback_handler.optimizer = trainer.callback_handler.lr_scheduler = None
    trainer.accelerator.free_memory()
    if trainer.args.should_save and run.resume_point != run.adapter:
        with writing(run.adapter) as adapter:
            model.save_pretrained(adapter)
            convert(adapter)
            trainer.processing_class.save_pretrained(adapter)
            if model.can_generate():
                model.generation_config.to_json_file(adapter / "generation_config.json")
            # The first is PEFT's blank form. The others describe the adapter that this one replaces.
            for outdated in (adapter / "README.md", run.folder / "README.md", run.folder / "report.json"):
                outdated.unlink(missing_ok=True)
            run.seal(adapter)
    run.peak_bytes = max(gather_object([torch.cuda.max_memory_allocated()]))
