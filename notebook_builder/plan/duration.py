"""A rough range for the time that training takes. docs/memory.md says what it rests on."""

from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from .run_shape import RunShape

# The share of the maker's peak rate that a run reaches, at best and at worst.
SHARE_OF_PEAK = (0.45, 0.18)
SHARE_OF_T4_PEAK = (0.25, 0.10)  # its 70 W hold it far below its peak
SHARE_OF_FP32_PEAK = (0.65, 0.25)
# However small a batch is, Python takes this long to send one layer's kernels for one pass.
SECONDS_PER_LAYER_PASS = (0.0007, 0.003)
SLOWDOWN = {"none": 1.0, "4bit": 1.15, "8bit": 2.0}
DORA_SLOWDOWN = 1.8
FALLBACK_KERNEL_SLOWDOWN = 1.5  # recurrent layers and experts run as loops of plain PyTorch


def estimate_minutes(model: ModelFacts, gpu: Gpu, run: RunShape, tokens: float) -> tuple[float, float]:
    """The least and the most minutes for `tokens` computed positions, over all epochs.

    Installing, downloading and evaluating are not counted.
    """
    shape = model.architecture
    # Frozen weights need no gradient, so the backward pass costs about what the forward pass does.
    passes = 3 if run.activation_checkpointing else 2
    attended = sum(
        layer.heads * layer.head_dim * run.length for layer in shape.layers if layer.mixer == "attention"
    )
    # The chunked loss computes its logits twice; attention's backward pass costs twice its forward pass.
    head = shape.hidden_size * shape.vocab_size
    operations = 2 * (passes * shape.active_weights + 3 * head) + 4 * (passes + 1) * attended
    if run.dtype == "float32" or gpu.is_cpu:
        peak, shares = gpu.single_tflops, SHARE_OF_FP32_PEAK
    else:
        peak, shares = gpu.half_tflops, SHARE_OF_PEAK if gpu.bf16 else SHARE_OF_T4_PEAK
    slowdown = SLOWDOWN[run.quantization] * (DORA_SLOWDOWN if run.lora.use_dora else 1)
    if model.moe or any(layer.mixer == "delta_rule" for layer in shape.layers):
        slowdown *= FALLBACK_KERNEL_SLOWDOWN
    layer_passes = tokens / (run.batch_size * run.length) * len(shape.layers) * passes
    least, most = (
        slowdown * max(tokens * operations / (peak * 1e12 * share), layer_passes * seconds) / 60
        for share, seconds in zip(shares, SECONDS_PER_LAYER_PASS, strict=True)
    )
    return least, most
