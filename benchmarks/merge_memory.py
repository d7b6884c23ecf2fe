"""Peak memory of the merge as the model grows: python -m benchmarks.merge_memory [--layers 2 8 32]

The models are random and have Llama 3.1 8B's widths, so 32 layers is its full size (32 GB of disk).
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

from lora_kit.export.merging import merge_adapter, write_model_shards


def make_base_and_adapter(folder: Path, layers: int) -> int:
    config = LlamaConfig(
        hidden_size=4096,
        intermediate_size=14336,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=128256,
        num_hidden_layers=layers,
    )
    config.save_pretrained(folder / "base")
    with torch.device("meta"):
        model = LlamaForCausalLM(config)
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    rows = {width: torch.randn(width, dtype=torch.bfloat16) for width in (4096, 14336)}
    write_model_shards(
        ((name, rows[shape[-1]].expand(shape).clone()) for name, shape in shapes.items()), folder / "base"
    )
    adapted = get_peft_model(model, LoraConfig(r=16, target_modules="all-linear"))
    weights = {
        name: torch.randn(tensor.shape) for name, tensor in adapted.named_parameters() if "lora_" in name
    }
    adapted.load_state_dict(weights, strict=False, assign=True)
    adapted.save_pretrained(folder / "adapter")
    return sum(shape.numel() for shape in shapes.values())


def peak_resident_gb() -> float:
    # Counts mapped file pages too. Unlike ru_maxrss, it is not inherited from the parent process.
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def measure_merge(folder: Path) -> tuple[float, float, float]:
    after_imports, start = peak_resident_gb(), time.monotonic()
    merge_adapter(folder / "base", None, folder / "adapter", folder / "merged")
    return after_imports, peak_resident_gb(), time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[2, 8, 32])
    layer_counts = parser.parse_args().layers
    print("layers  parameters  weights GB  imports GB  peak GB  seconds")
    for layers in layer_counts:
        fresh_process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as folder, fresh_process:
            size = make_base_and_adapter(Path(folder), layers) / 1e9
            imports, peak, seconds = fresh_process.submit(measure_merge, Path(folder)).result()
        print(
            f"{layers:6} {size:10.1f}B {2 * size:11.1f} {imports:11.2f} {peak:8.2f} {seconds:8.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
