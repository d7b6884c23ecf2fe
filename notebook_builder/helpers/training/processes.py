"""Training as one of several processes, which Accelerate starts. Each function also works in a lone one."""

import codecs
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from datasets import disable_progress_bars
from torch import distributed
from transformers.utils.logging import disable_progress_bar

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


def is_main() -> bool:
    return os.environ.get("RANK", "0") == "0"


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
        advice = " Choose Settings > Accelerator > GPU T4 x2." * ("KAGGLE_KERNEL_RUN_TYPE" in os.environ)
        raise RuntimeError(f"This needs {count} GPUs, and there are {torch.cuda.device_count()}.{advice}")


def leave_processes() -> None:
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


def open_together(open_run: Callable[[], Any]) -> Any:
    """The first process opens the run's folder, which all of them must see."""
    if not distributed.is_initialized():
        return open_run()
    distributed.barrier()
    shared = [open_run() if is_main() else None]
    distributed.broadcast_object_list(shared)
    run: Any = shared[0]
    marker = run.folder / "run.json"
    if not (marker.exists() and run.identity in marker.read_text(encoding="utf-8")):
        raise RuntimeError(f"{run.folder} is not on a disk that all machines share. Set another OUTPUT_DIR.")
    return run


def share_step(settings: dict[str, Any], planned: int) -> dict[str, Any]:
    """The settings for the processes that there are, with as many rows a step as `planned` ones would take."""
    found = distributed.get_world_size() if distributed.is_initialized() else 1
    if found == planned:
        return settings
    batch, accumulation = settings["per_device_train_batch_size"], settings["gradient_accumulation_steps"]
    if settings.get("accelerator_config", {}).get("split_batches"):
        return settings  # The batch counts over all processes already.
    step = batch * accumulation * planned
    if step % found:
        raise RuntimeError(
            f"A step has {step} rows, which do not divide among {found} processes. Start a number that "
            "divides it, or change the batch size or the accumulation in the settings."
        )
    batch = max(size for size in range(1, batch + 1) if step // found % size == 0)
    print(f"Planned for {planned}, started as {found}: batch {batch}, and still {step} rows a step.")
    changes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": step // found // batch}
    return settings | changes


def launch(function: Callable[[], Any], processes: int) -> Any:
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
        command = [sys.executable, "-m", "accelerate.commands.launch", *flags.split(), folder / "worker.py"]
        if status := _show_output(command):
            errors = sorted(folder.glob("error-*"), key=lambda path: path.stat().st_mtime_ns)
            killed = f"A process was killed (status {status}), perhaps for lack of RAM. Run all again."
            raise RuntimeError(errors[0].read_text(encoding="utf-8") if errors else killed)
        return cloudpickle.loads((folder / "result-0").read_bytes())


def _show_output(command: list[Any]) -> int:
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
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
