"""Runs the main recipes on this machine's GPU, and records success, memory and speed in one JSON file.

python -m benchmarks.gpu_check [--offline] [--only CASE ...] [--output gpu-report.json]
"""

import argparse
import json
import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from notebook_builder import Recipe, RecipeError, build
from notebook_builder.catalog.models import catalog_configs
from notebook_builder.catalog.stack import pinned_packages
from tests.support.kernel import Kernel
from tests.support.samples import write_rows
from tests.support.tiny_models import make_tiny_model

from .made_up import made_up_rows, write_random_model
from .training_speed import compare, describe_gpu

REWARD = {"rewards.use": ["length"], "generation.max_completion_length": 128, "training.max_steps": 4}
# Which of the two models, and the changes from the default recipe.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "sft-4bit-fp16": ("large", {"training.mixed_precision": "fp16"}),
    "sft-4bit-bf16": ("large", {"training.mixed_precision": "bf16"}),
    "sft-16bit": ("small", {"quantization.mode": "none"}),
    "dpo": ("small", {"method": "dpo"}),
    "grpo": ("small", {"method": "grpo", **REWARD}),
    "reward": ("small", {"method": "reward"}),
}
TINY = {"training.max_steps": 2, "generation.max_completion_length": 8}
# Evaluated in the notebook's kernel. It must not be what first imports torch or starts CUDA there.
MEMORY = """(lambda cuda: cuda and cuda.is_initialized() and {
    "allocated_gib": cuda.max_memory_allocated() / 2**30,
    "reserved_gib": cuda.max_memory_reserved() / 2**30,
    "outside_torch_gib": (cuda.mem_get_info()[1] - cuda.mem_get_info()[0] - cuda.memory_reserved()) / 2**30,
} or None)(__import__("sys").modules.get("torch.cuda"))"""
USED = """{
    "dtype": dtype,
    "per_device_train_batch_size": trainer.args.per_device_train_batch_size,
    "activation_checkpointing": trainer.args.activation_checkpointing,
}"""


def run_case(folder: Path, recipe: Recipe, result: dict[str, Any]) -> None:
    """Fills in `result` as it goes, so that a failure keeps what came before it."""
    from safetensors.torch import load_file

    notebook = build(recipe)
    plan = notebook.plan.to_dict()
    result["planned"] = {key: choice["value"] for key, choice in plan["choices"].items()}
    result["estimated"] = {name: plan["memory"][name] for name in ("allocated_gib", "peak_gib")}
    result["estimated"]["minutes"] = plan["minutes"]
    result["cells"] = {}
    with Kernel(folder) as kernel:
        kernel.load(notebook.save(folder / "notebook.ipynb")[0])
        for name in kernel.cells:
            result["last_cell"], began = name, time.monotonic()
            kernel.run(name)
            result["measured"] = memory = kernel.value(MEMORY)
            result["cells"][name] = {"seconds": round(time.monotonic() - began, 1), **(memory or {})}
            if name == "train":  # The notebook lowers the batch where the plan's does not fit.
                result["used"] = kernel.value(USED)
    result["report"] = json.loads((folder / "out/report.json").read_text())
    adapter = load_file(folder / "out/adapter/adapter_model.safetensors")
    if not all(weight.isfinite().all() for weight in adapter.values()):
        raise RuntimeError("The adapter holds values that are not finite.")
    if not any(weight.any() for name, weight in adapter.items() if "lora_B" in name):
        raise RuntimeError("The adapter did not move.")


def attempt(work: Callable[..., None], *arguments: Any) -> dict[str, Any]:
    result: dict[str, Any] = {"status": "passed"}
    try:
        work(*arguments, result)
    except RecipeError as error:
        result |= {"status": "refused", "why": str(error)}
    except Exception as error:
        details = "\n".join(getattr(error, "__notes__", []))
        result |= {"status": "failed", "why": f"{type(error).__name__}: {error}", "details": details}
    return result


class Check:
    def __init__(self, folder: Path, options: argparse.Namespace, gpu: dict[str, Any]) -> None:
        self.folder, self.options, self.gpu = folder, options, gpu
        self.words = 6 if options.tiny else 60
        self.model = cache(self._find_model)

    def _find_model(self, model_id: str) -> tuple[str, str]:
        """Its id or folder, and what its weights are."""
        from huggingface_hub import hf_hub_download

        if self.options.tiny:
            return str(make_tiny_model(self.folder / model_id, "qwen3")), "tiny"
        if not self.options.offline:
            try:
                hf_hub_download(model_id, "config.json", local_dir=self.folder / "probe" / model_id)
                return model_id, "real"
            except OSError:
                print(f"{model_id} cannot be downloaded.")
        print(f"Writing random weights in the shape of {model_id}.", flush=True)
        return str(write_random_model(self.folder / model_id, model_id)), "random"

    def _prepare(self, name: str, size: str, result: dict[str, Any]) -> tuple[Path, str]:
        result["model"] = getattr(self.options, size)
        model, result["weights"] = self.model(result["model"])
        (self.folder / name).mkdir()
        return self.folder / name, model

    def recipe(self, name: str, result: dict[str, Any]) -> None:
        size, changes = CASES[name]
        if "bf16" in changes.values() and 0 < self.gpu["compute_capability"] < 8:
            result |= {"status": "skipped", "why": "This GPU has no bfloat16."}
            return
        folder, model = self._prepare(name, size, result)
        method = changes.get("method", "sft")
        settings = {
            "model.id": model,
            "data.source": write_rows(folder / "train.jsonl", made_up_rows(method, 200, 0, self.words)),
            "data.eval_source": write_rows(folder / "eval.jsonl", made_up_rows(method, 8, 1, self.words)),
            "hardware.gpu": self.gpu["planned_as"],
            "training.max_steps": 10,
            "output.output_dir": "out",
        }
        run_case(folder, Recipe().override(settings | changes | (TINY if self.options.tiny else {})), result)

    def speed(self, _: str, result: dict[str, Any]) -> None:
        folder, model = self._prepare("speed", "large", result)
        train, held_out = (made_up_rows("sft", count, count, self.words) for count in (96, 8))
        result |= compare(folder, model, train, held_out, self.options.rounds)


def summarise(name: str, result: dict[str, Any]) -> str:
    parts = [f"{name}: {result['status']}", result.get("why", "").partition("\n")[0]]
    if result.get("measured"):
        measured, estimated = (result[kind]["allocated_gib"] for kind in ("measured", "estimated"))
        parts.append(f"{measured:.2f} GiB of tensors at most, against an estimate of {estimated:.2f}")
    if "speed_ratio" in result:
        parts.append(f"{result['speed_ratio']:.2f} times the speed of the faster plain script")
    return "; ".join(filter(None, parts))


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    cases = [*CASES, "speed"]
    models: dict[str, Any] = {"choices": list(catalog_configs()), "metavar": "CATALOG_ID"}
    parser.add_argument("--output", type=Path, default=Path("gpu-report.json"))
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    parser.add_argument("--offline", action="store_true", help="random weights, and no download")
    parser.add_argument("--tiny", action="store_true", help="tiny models, to try the check itself on a CPU")
    parser.add_argument("--large", default=Recipe().model.id, help="for 4-bit SFT and speed", **models)
    parser.add_argument("--small", default="Qwen/Qwen3-1.7B", help="for the other cases", **models)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=1, help="of the speed comparison")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    # The kernels have no page to show Colab's dialogs on, and all that is compared runs on one GPU.
    for name in ("COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE"):
        os.environ.pop(name, None)
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    if options.offline or options.tiny:
        os.environ["HF_HUB_OFFLINE"] = "1"
    gpu = describe_gpu()
    if gpu["planned_as"] == "cpu" and not (options.tiny or options.offline):
        sys.exit("torch finds no GPU. On Colab, choose Runtime > Change runtime type. On a CPU, add --tiny.")
    packages = ["torch", *(pin.partition("==")[0] for pin in pinned_packages())]
    report: dict[str, Any] = {
        "date": time.strftime("%Y-%m-%d"),
        "gpu": gpu,
        "versions": {"python": platform.python_version()}
        | {name: metadata.version(name) for name in packages},
        "cases": {name: {"status": "not reached"} for name in options.only},
    }

    def save() -> None:
        options.output.write_text(json.dumps(report, indent=1, default=str) + "\n")

    try:
        save()
    except OSError as error:
        sys.exit(f"Cannot write {options.output}: {error.strerror}.")
    with tempfile.TemporaryDirectory() as folder:
        check = Check(Path(folder), options, gpu)
        for name in report["cases"]:
            print(f"Running {name} on {gpu['name']}.", flush=True)
            report["cases"][name] = attempt(check.speed if name == "speed" else check.recipe, name)
            save()
            print(summarise(name, report["cases"][name]), flush=True)
    print(f"Wrote {options.output}.")
    return int(any(result["status"] not in ("passed", "skipped") for result in report["cases"].values()))


if __name__ == "__main__":
    sys.exit(main())
