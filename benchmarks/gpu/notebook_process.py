"""Runs a notebook's cells unchanged in IPython, in a process of its own, and notes what happens.

It needs no Jupyter server and no socket. Of the notebook it knows the variables `model`, `trainer` and `report`.
"""

import json
import os
import re
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from .card import attention_kernels, limit_card, read_memory
from .records import Seen

ROOT = Path(__file__).resolve().parents[2]
CUT_OFF = 75  # The exit status of a run that was stopped on purpose.


@dataclass(frozen=True)
class Conditions:
    as_t4: bool = False
    cap_gib: float | None = None
    cut_off_at_step: int | None = None  # The process ends there at once, as in a lost runtime.
    only_training: bool = False  # Stops after the report, and counts the padding.
    more_settings: str = ""  # Code to follow the settings cell.


class NotebookError(Exception):
    pass


def child_environment() -> dict[str, str]:
    """For a process in another folder. Whether Hub kernels are on is left to the notebook."""
    variables = {name: value for name, value in os.environ.items() if name != "USE_HUB_KERNELS"}
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return variables | {"PYTHONPATH": paths, "MPLBACKEND": "Agg", "PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"}


def run_notebook(path: Path, conditions: Conditions, seen: Seen) -> None:
    """Fills in `seen` also when the run fails or is interrupted."""
    notes, log = path.with_suffix(".seen.json"), path.with_suffix(".log")
    notes.unlink(missing_ok=True)
    command = [sys.executable, "-m", __name__, str(path), str(notes), json.dumps(asdict(conditions))]
    status = None
    try:
        with log.open("wb") as shown:
            status = subprocess.run(
                command,
                cwd=path.parent,
                env=child_environment(),
                stdin=subprocess.DEVNULL,
                stdout=shown,
                stderr=subprocess.STDOUT,
            ).returncode
    finally:
        if notes.exists():
            seen.update(json.loads(notes.read_text()))
        printed = re.search(r"The speed-ups (are on|failed).*", log.read_text("utf-8", "replace"))
        seen["speedups"] = printed[0] if printed else None
        if failed := status != (CUT_OFF if conditions.cut_off_at_step else 0):
            seen["details"] = log.read_text("utf-8", "replace")[-3000:] + seen.get("details", "")
    if failed:
        raise NotebookError(seen.get("why", f"The notebook's process ended with status {status}."))


class AfterImport:
    """Acts on a module once the notebook has imported it: libraries read variables that the notebook sets first."""

    def __init__(self, name: str, act: Callable[[ModuleType], None]) -> None:
        self.name, self.act = name, act

    def find_spec(self, name: str, path: list[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self.name else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                self.act(module)

            vars(spec.loader)["exec_module"] = load_and_act
        return spec


def limit_card_on_import(as_t4: bool, cap_gib: float | None = None) -> None:
    sys.meta_path.insert(0, AfterImport("torch", lambda _: limit_card(as_t4, cap_gib)))  # type: ignore[arg-type]


def _cut_off(step: int, callbacks: ModuleType) -> None:
    plain = callbacks.CallbackHandler.on_step_end

    def on_step_end(handler: object, args: object, state: object, *more: object, **options: object) -> object:
        if vars(state)["global_step"] == step:
            os._exit(CUT_OFF)
        return plain(handler, args, state, *more, **options)

    callbacks.CallbackHandler.on_step_end = on_step_end


def _look(notebook: ModuleType, conditions: Conditions, seen: Seen) -> None:
    """Keeps no hold on the model, which the notebook must be able to free."""
    if (model := getattr(notebook, "model", None)) is not None:
        found = {type(part).__name__ for part in model.modules() if getattr(part, "use_kernels", False)}
        if kernels := sys.modules.get("kernels"):
            found |= {kernel.module.__name__ for kernel in kernels.get_loaded_kernels()}
        seen["hub_kernels"] = sorted(found.union(seen.get("hub_kernels", [])))
    if (trainer := getattr(notebook, "trainer", None)) is not None:
        args, scaler = trainer.args, trainer.accelerator.scaler
        seen["used"] = {
            "dtype": "torch.float16" if args.fp16 else "torch.bfloat16" if args.bf16 else "torch.float32",
            "loss_scale": scaler.get_scale() if scaler and scaler.is_enabled() else None,
            "per_device_train_batch_size": args.per_device_train_batch_size,
            "gradient_accumulation_steps": args.gradient_accumulation_steps,
            "activation_checkpointing": args.activation_checkpointing,
            "attention_kernels": attention_kernels(),
        }
        if conditions.only_training:
            batches = trainer.get_train_dataloader()
            seen["computed_positions"] = sum(batch["input_ids"].numel() for batch in batches)
    if hasattr(notebook, "report") and "measured" not in seen:
        seen["measured"] = read_memory()


def _both_ends(trace: str) -> str:
    """A deep trace's start says where the notebook was, and its end what went wrong."""
    return trace if len(trace) < 8000 else f"{trace[:3000]}\n[...]\n{trace[-5000:]}"


def _run_cells(path: Path, notes: Path, conditions: Conditions) -> int:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    limit_card_on_import(conditions.as_t4, conditions.cap_gib)
    if step := conditions.cut_off_at_step:
        hook = AfterImport("transformers.trainer_callback", lambda module: _cut_off(step, module))
        sys.meta_path.insert(0, hook)  # type: ignore[arg-type]
    settings = Config(HistoryManager={"enabled": False}, InteractiveShell={"xmode": "Minimal"})
    shell = InteractiveShell.instance(config=settings, ipython_dir=str(path.parent))
    seen: Seen = {"cells": {}}

    def save() -> None:
        notes.with_suffix(".partial").write_text(json.dumps(seen))
        notes.with_suffix(".partial").replace(notes)

    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] != "code":
            continue
        seen["last_cell"], began = cell["id"], time.monotonic()
        save()
        added = f"\n{conditions.more_settings}" if cell["id"] == "settings" else ""
        done = shell.run_cell("".join(cell["source"]) + added, store_history=True)
        seen["cells"][cell["id"]] = {"seconds": round(time.monotonic() - began, 1)}
        if error := done.error_before_exec or done.error_in_exec:
            seen["why"] = f"{type(error).__name__}: {error}"
            seen["details"] = _both_ends("".join(traceback.format_exception(error)))
            save()  # After an error of CUDA's, reading the memory fails too.
        if memory := read_memory():
            seen["cells"][cell["id"]].update(memory)  # type: ignore[arg-type]
        if error:
            break
        _look(shell.user_module, conditions, seen)
        if conditions.only_training and "measured" in seen:
            break
    save()
    return int("why" in seen)


if __name__ == "__main__":
    sys.exit(_run_cells(Path(sys.argv[1]), Path(sys.argv[2]), Conditions(**json.loads(sys.argv[3]))))
