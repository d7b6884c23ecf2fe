"""Training as one of several processes, which Accelerate starts. Each function also works in a lone one."""

import codecs
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TypeVar, cast
from unittest.mock import patch

import torch
from accelerate.utils import gather_object, wait_for_everyone
from datasets import disable_progress_bars
from torch import distributed
from transformers import Trainer
from transformers.utils.logging import disable_progress_bar

from ..runtime.hosts import hosted_platform
from ..runtime.library import LIBRARY
from ..runtime.process import is_main
from .adapters import AdapterStart
from .identity import INCIDENTAL, identify_run
from .resuming import prepare_to_resume
from .runs import Run, read_manifest

Returned = TypeVar("Returned")

# What each process of a notebook runs: the pickled function. Its result or its error goes into a file.
WORKER = """
import os, pathlib, cloudpickle
here, rank = pathlib.Path(__file__).parent, os.environ["RANK"]
try:
    result = cloudpickle.loads((here / "function").read_bytes())()
except Exception as error:
    (here / f"error-{rank}").write_text(f"Process {rank}: {type(error).__name__}: {error}", "utf-8")
    raise
(here / f"result-{rank}").write_bytes(cloudpickle.dumps(result))
"""


def join_processes(timeout_seconds: int) -> None:
    """Take this process's GPU and meet the others. Only the first one prints."""
    if "LOCAL_RANK" not in os.environ:
        return
    if not is_main():
        sys.stdout = open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
        disable_progress_bar()
        disable_progress_bars()
    if on_gpu := torch.cuda.is_available():
        _need_gpus(int(os.environ["LOCAL_WORLD_SIZE"]))
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=timedelta(seconds=timeout_seconds))
    print(f"{distributed.get_world_size()} processes have met.")


def _need_gpus(count: int) -> None:
    if torch.cuda.is_available() and torch.cuda.device_count() < count:
        advice = " Choose Settings > Accelerator > GPU T4 x2." if hosted_platform() == "kaggle" else ""
        raise RuntimeError(f"This needs {count} GPUs, and there are {torch.cuda.device_count()}.{advice}")


def leave_processes(run: Run) -> None:
    """Note the highest GPU memory of any process for the report, wait for the others, and end their group."""
    run.peak_bytes = max(gather_object([torch.cuda.max_memory_allocated()]))
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


def identify_shared_run(trainer: Trainer, *others: object, overflows: bool = False) -> str:
    """The same for any number of processes that take as many rows a step."""
    args = trainer.args
    processes = 1 if args.accelerator_config.split_batches else args.world_size
    step = args.per_device_train_batch_size * args.gradient_accumulation_steps * processes
    sharing = r"per_device_\w+_batch_size|gradient_accumulation_steps|steps_per_generation|average_tokens_\w+"
    return identify_run(trainer, step, *others, overflows=overflows, ignoring=f"{INCIDENTAL}|{sharing}")


def open_together(run: Run, identity: str) -> None:
    """The first process opens the run's folder, which all of them must see."""
    if is_main():
        run.open(identity)
    vars(run).update(gather_object([vars(run)])[0])
    if read_manifest(run.folder / "run.json").get("identity") != run.identity:
        raise RuntimeError(f"{run.folder} is not on a disk that all machines share. Set another OUTPUT_DIR.")


def resume_together(trainer: Trainer, run: Run, start: AdapterStart | None) -> None:
    """The first process keeps the checkpoints. The others add their part in the folder that it is writing."""
    save_own_part = trainer._save_checkpoint

    def save_with_the_others(*arguments: object) -> None:
        with patch.object(trainer.args, "output_dir", gather_object([trainer.args.output_dir])[0]):
            save_own_part(*arguments)
        wait_for_everyone()

    trainer._save_checkpoint = save_with_the_others
    prepare_to_resume(trainer, run, start)
    if not is_main():
        trainer._save_checkpoint = save_with_the_others


def share_step(settings: dict[str, object], planned: int) -> dict[str, object]:
    """The settings for the processes that there are, with as many rows a step as `planned` ones would take."""
    found = distributed.get_world_size() if distributed.is_initialized() else 1
    if found == planned:
        return settings
    batch = cast(int, settings["per_device_train_batch_size"])
    if cast(dict[str, bool], settings.get("accelerator_config", {})).get("split_batches"):
        return settings  # The batch counts over all processes already.
    step = batch * cast(int, settings["gradient_accumulation_steps"]) * planned
    if step % found:
        raise RuntimeError(
            f"A step has {step} rows, which do not divide among {found} processes. Start a number that "
            "divides it, or change the batch size or the accumulation in the settings."
        )
    batch = max(size for size in range(1, batch + 1) if step // found % size == 0)
    print(f"Planned for {planned}, started as {found}: batch {batch}, and still {step} rows a step.")
    changes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": step // found // batch}
    return settings | changes


def launch(function: Callable[[], Returned], processes: int) -> Returned:
    """Run a function of this notebook in fresh processes, and return what the first one returns."""
    import cloudpickle

    # Accelerate's notebook_launcher forks, which fails once the notebook has touched the GPU.
    _need_gpus(processes)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "function").write_bytes(cloudpickle.dumps(function))
        (folder / "worker.py").write_text(WORKER, encoding="utf-8")
        flags = f"--multi_gpu --num_processes {processes} --num_machines 1 --main_process_port 0"
        flags += " --mixed_precision no --dynamo_backend no"
        command = [
            sys.executable,
            "-m",
            "accelerate.commands.launch",
            *flags.split(),
            str(folder / "worker.py"),
        ]
        if status := _show_output(command):
            errors = sorted(folder.glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
            killed = f"A process was killed (status {status}), perhaps for lack of RAM. Run all again."
            raise RuntimeError(errors[0].read_text(encoding="utf-8") if errors else killed)
        return cloudpickle.loads((folder / "result-0").read_bytes())


def _show_output(command: list[str]) -> int:
    paths = os.pathsep.join(filter(None, [str(LIBRARY.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", "PYTHONPATH": paths}
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment
    ) as child:
        try:
            while child.stdout and (chunk := os.read(child.stdout.fileno(), 65536)):
                print(decoder.decode(chunk), end="", flush=True)
            return child.wait()
        finally:
            child.terminate()  # After an interrupt: the launcher passes this on to its processes.
