"""Sets the estimates beside runs that others measured on real GPUs, mostly with other training stacks.

python -m benchmarks.trace_memory_published
"""

from dataclasses import replace
from typing import Any

from notebook_builder.catalog.gpus import Gpu, look_up_gpu
from notebook_builder.catalog.model_facts import facts_from_config
from notebook_builder.catalog.models import catalog_configs
from notebook_builder.plan.duration import estimate_minutes
from notebook_builder.plan.memory.estimate import estimate_memory
from notebook_builder.plan.memory.run_shape import RunShape
from notebook_builder.recipe import LoraOptions
from notebook_builder.tasks import find_task

CONFIGS = catalog_configs()
LLAMA_8B, LLAMA_3B = CONFIGS["meta-llama/Llama-3.1-8B-Instruct"], CONFIGS["meta-llama/Llama-3.2-3B-Instruct"]
QWEN_32B = CONFIGS["Qwen/Qwen3-14B"] | {
    "intermediate_size": 25600,
    "num_hidden_layers": 64,
    "num_attention_heads": 64,
}
T4, A100 = look_up_gpu("T4"), look_up_gpu("A100-40GB")
L40S, RTX_4090 = replace(A100, half_tflops=362), replace(A100, half_tflops=165)
QLORA = RunShape(
    "4bit",
    True,
    "float16",
    LoraOptions(),
    "adamw_torch_fused",
    2,
    2048,
    True,
    False,
    "sdpa",
    0,
    0,
    find_task("sft").cost,
)
BF16 = replace(QLORA, dtype="bfloat16")
PACKED = replace(BF16, packing=True, adapter_bytes=2)  # as torchtune trains
TORCHTUNE_3B = replace(PACKED, length=4096, lora=LoraOptions(r=64))
PEFT_3B = replace(
    BF16,
    quantization="none",
    lora=LoraOptions(r=32, target_modules=("q_proj", "v_proj")),
    batch_size=4,
    length=210,
    activation_checkpointing=False,
)

# GiB reserved once the model and adapter are loaded: the saved outputs of unslothai/notebooks at bdda2ef.
LOADED: list[tuple[str, dict[str, Any], RunShape, float]] = [
    ("Llama 3.1 8B, 4-bit", LLAMA_8B, QLORA, 5.984),
    ("Gemma 2 2B, 4-bit", CONFIGS["google/gemma-2-2b-it"], QLORA, 2.697),
    ("Qwen3 32B, 4-bit", QWEN_32B, replace(QLORA, lora=LoraOptions(r=32)), 19.121),
    (
        "LFM2.5 1.2B, 16-bit",
        CONFIGS["LiquidAI/LFM2.5-1.2B-Instruct"],
        replace(BF16, quantization="none"),
        2.23,
    ),
    (
        "Gemma 4 E2B, 16-bit",
        CONFIGS["google/gemma-4-E2B-it"],
        replace(QLORA, quantization="none", lora=LoraOptions(r=8)),
        10.098,
    ),
]
# Peak GiB of the runs whose length is known: the README of pytorch/torchtune at bd2a0fc.
PEAKS: list[tuple[str, dict[str, Any], RunShape, float]] = [
    ("Llama 3.1 8B, 4-bit, 2 x 2,048", LLAMA_8B, PACKED, 7.4),
    ("Llama 3.1 8B, 16-bit, 2 x 2,048", LLAMA_8B, replace(PACKED, quantization="none"), 16.2),
    ("Llama 3.2 3B, 4-bit, 2 x 4,096", LLAMA_3B, TORCHTUNE_3B, 4.6),
]
# Tokens a second: torchtune as above, with torch.compile; huggingface/peft at 5d602fd, MetaMathQA results.
# The T4 run is Unsloth's 480 Alpaca rows in 463 s, taken to be 230 tokens each, which it does not state.
SPEEDS: list[tuple[str, dict[str, Any], Gpu, RunShape, float]] = [
    ("Llama 3.1 8B, 4-bit, RTX 4090", LLAMA_8B, RTX_4090, PACKED, 2413),
    ("Llama 3.1 8B, 16-bit, RTX 4090", LLAMA_8B, RTX_4090, replace(PACKED, quantization="none"), 3083),
    ("Llama 3.2 3B, 4-bit, A100", LLAMA_3B, A100, TORCHTUNE_3B, 8035),
    ("Llama 3.2 3B, 16-bit, L40S", LLAMA_3B, L40S, PEFT_3B, 7299),
    ("Llama 3.1 8B, 4-bit, T4", LLAMA_8B, T4, replace(QLORA, length=230), 480 * 230 / 463),
]


def loaded_gib(config: dict[str, Any], run: RunShape) -> float:
    parts = estimate_memory(facts_from_config("published", config), A100, run).parts
    return parts["Weights"] + parts["Adapter"]


def tokens_per_second(config: dict[str, Any], gpu: Gpu, run: RunShape) -> tuple[float, float]:
    least, most = estimate_minutes(facts_from_config("published", config), gpu, run, 60_000)
    return 1000 / most, 1000 / least


def main() -> None:
    for name, config, run, gib in LOADED:
        print(f"{name:34} loaded: published {gib:5.2f} GiB, estimated {loaded_gib(config, run):5.2f}")
    for name, config, run, gib in PEAKS:
        allocated = estimate_memory(facts_from_config("published", config), A100, run).allocated_gib
        print(f"{name:34} peak:   published {gib:5.2f} GiB, estimated {allocated:5.2f}")
    for name, config, gpu, run, speed in SPEEDS:
        slow, fast = tokens_per_second(config, gpu, run)
        print(f"{name:34} tokens a second: published {speed:.0f}, estimated {slow:.0f} to {fast:.0f}")


if __name__ == "__main__":
    main()
