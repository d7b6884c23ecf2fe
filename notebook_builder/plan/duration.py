"""A rough range for the time that training takes. docs/plan.md says what it rests on."""

from lora_kit.generation import limits
from lora_kit.speed.limits import share_kept

from ..catalog.gpus import Gpu
from ..catalog.model_facts import GIB, ModelFacts
from .memory.estimate import overhead_gib
from .memory.layer_stack import first_trained_layer, stack_cost
from .memory.run_shape import RunShape
from .memory.weights import sharded_bytes, weight_bytes

# The share of the maker's peak rate that a run reaches, at best and at worst.
SHARE_OF_PEAK = (0.45, 0.18)
SHARE_OF_T4_PEAK = (0.25, 0.10)  # its 70 W hold it far below its peak
SHARE_OF_FP32_PEAK = (0.65, 0.25)
# However small a batch is, Python takes this long to send one layer's kernels for one pass.
SECONDS_PER_LAYER_PASS = (0.0007, 0.003)
SLOWDOWN = {"none": 1.0, "4bit": 1.15, "8bit": 2.0}
DORA_SLOWDOWN = 1.8
FALLBACK_KERNEL_SLOWDOWN = 1.5  # recurrent layers and experts run as loops of plain PyTorch
SHARE_OF_LINEAR_SCALING = (0.95, 0.75)  # several GPUs wait for the slowest at every step
GATHERED_BYTES_A_SECOND = (100e9, 4e9)  # between GPUs: NVLink, and PCIe or a network
GATHERED_BYTES_A_SECOND_ON_A_T4 = (10e9, 4e9)
VLLM_SHARE_OF_DECODING = (0.2, 1.0)


def estimate_minutes(
    model: ModelFacts, gpu: Gpu, run: RunShape, tokens: float, decode_steps: int = 0, epochs: float = 1
) -> tuple[float, float]:
    """The least and the most minutes for `tokens` computed positions, over all epochs and processes.

    `decode_steps` is how often each process generates one more token for all its answers.
    Installing, downloading and evaluating are not counted.
    """
    shape, tokens = model.architecture, tokens / run.processes
    depth = len(shape.layers)
    # Frozen weights need no gradient, so the backward pass costs about what the forward pass does.
    backward = 1 - first_trained_layer(shape, run, 0, shape.encoder_depth or depth) / depth
    plain = run.cost.passes_without_gradients + run.reference
    batch_tokens, length = run.computed
    recomputed = run.activation_checkpointing * (1 - share_kept(batch_tokens, *run.recompute_limits))
    passes = 1 + backward + recomputed + plain
    attended = sum(
        layer.heads * layer.head_dim * length for layer in shape.layers if layer.mixer == "attention"
    )
    # The chunked loss computes its logits twice; attention's backward pass costs twice its forward pass.
    head = shape.hidden_size * shape.vocab_size * run.cost.predicts_tokens
    operations = 2 * (passes * shape.active_weights + (3 + plain) * head) + 4 * (passes + backward) * attended
    if shape.encoder_depth:  # A token passes through one of the two stacks.
        operations /= 2
    if run.cost.media_operations:
        operations += run.cost.media_operations(shape, run, epochs)
    operations += 2 * run.reward_model_parameters
    if run.dtype == "float32" or gpu.is_cpu:
        peak, shares = gpu.single_tflops, SHARE_OF_FP32_PEAK
    else:
        peak, shares = gpu.half_tflops, SHARE_OF_PEAK if gpu.bf16 else SHARE_OF_T4_PEAK
    slowdown = SLOWDOWN[run.quantization] * (DORA_SLOWDOWN if run.lora.use_dora else 1)
    if model.moe or any(layer.mixer == "delta_rule" for layer in shape.layers):
        slowdown *= FALLBACK_KERNEL_SLOWDOWN
    batches = tokens / batch_tokens
    # A recomputed layer is gathered once for that and its backward pass.
    gathered = batches * (1 + backward + plain) * sharded_bytes(model, run) * run.sharded
    links = GATHERED_BYTES_A_SECOND if gpu.bf16 else GATHERED_BYTES_A_SECOND_ON_A_T4

    def minutes(case: int) -> float:
        arithmetic = tokens * operations / (peak * 1e12 * shares[case])
        sending = depth * SECONDS_PER_LAYER_PASS[case]
        # Each new token waits for Python in every layer. vLLM, which has no rollouts here, may spare most of it.
        decoding = decode_steps * sending * (VLLM_SHARE_OF_DECODING[case] if not run.rollouts else 1)
        seconds = slowdown * (max(arithmetic, batches * passes * sending) + decoding)
        seconds += gathered * (1 - 1 / run.processes) / links[case]
        return seconds / (SHARE_OF_LINEAR_SCALING[case] if run.processes > 1 else 1) / 60

    return minutes(0), minutes(1)


def answers_at_once(model: ModelFacts, gpu: Gpu, run: RunShape, length: float) -> int:
    """The rows of a batch of generation, each of `length` tokens with its answer."""
    shape = model.architecture
    if model.hybrid or shape.encoder_depth or run.cost.media_operations:
        return max(1, min(limits.ONE_PASS_ROWS, int(limits.ONE_PASS_TOKENS / length)))
    weights = weight_bytes(model, run) / GIB
    free = limits.SHARE_OF_FREE_MEMORY * (gpu.capacity_gib - weights - overhead_gib(weights, 0)) * GIB
    row = length * stack_cost(shape, run).cache_per_token + limits.SCORE_BYTES * shape.vocab_size
    return max(1, min(limits.MAX_ROWS, int((limits.CPU_BYTES if gpu.is_cpu else free) / row)))
