"""Loaded into a notebook's kernel: as much of a T4 as a CPU can be. It imports torch, so it follows the install."""

import inspect
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from accelerate import Accelerator
from bitsandbytes.autograd import _functions as quantized_products
from transformers.integrations import moe
from trl.kernels import chunked_logprob
from trl.trainer import utils as trl_utils

POINTERS = {torch.float16: "*fp16", torch.float32: "*fp32", torch.int64: "*i64", torch.int8: "*i8"}
NUMBERS = {int: "i32", float: "fp32"}
SHARED_MEMORY = 64 * 1024
T4_BANDWIDTH = 320e9
# Those that models call, of the operators that autocast widens on CUDA and leaves alone on a CPU.
WIDENED_ON_CUDA = (
    *("exp", "expm1", "log", "log1p", "reciprocal", "rsqrt", "pow.Tensor_Scalar", "softplus", "layer_norm"),
    *("softmax.int", "log_softmax.int", "cumsum", "sum", "sum.dim_IntList", "linalg_vector_norm"),
)
launches = {}
attention_calls = []
_autocast_rules = torch.library.Library("aten", "IMPL")  # The rules last as long as this does.


@contextmanager
def seen_by_torch():
    """For the cell that looks at the GPU and chooses."""
    card = SimpleNamespace(name="Tesla T4", total_memory=int(14.56 * 2**30), major=7, minor=5)
    with mock.patch.multiple(
        torch.cuda,
        is_available=lambda: True,
        get_device_capability=lambda *_: (7, 5),
        get_device_properties=lambda *_: card,
        is_bf16_supported=lambda **_: True,  # As on the real one, which emulates it.
    ):
        yield


class WatchedScaler(torch.amp.GradScaler):
    """Starts at a scale that float16 cannot hold, falls to one that it can, and notes what each step does."""

    def __init__(self):
        super().__init__("cpu", init_scale=2.0**40, backoff_factor=2.0**-32)
        self.steps = []

    def unscale_(self, optimizer):
        scaled = _gradient_norm(optimizer)
        super().unscale_(optimizer)
        self.steps.append(
            {"scale": self.get_scale(), "scaled": scaled, "unscaled": _gradient_norm(optimizer)}
        )

    def step(self, optimizer, *arguments):
        before = [weight.detach().clone() for weight in _weights(optimizer)]
        result = super().step(optimizer, *arguments)
        self.steps[-1]["rate"] = float(optimizer.param_groups[0]["lr"])
        self.steps[-1]["moved"] = not all(map(torch.equal, before, _weights(optimizer)))
        return result


def _weights(optimizer):
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _gradient_norm(optimizer):
    gradients = [weight.grad.flatten() for weight in _weights(optimizer) if weight.grad is not None]
    return torch.cat(gradients).double().norm().item()


def enable_scaler():
    """accelerate leaves out autocast and the scaler on a CPU. This gives it both, as it does itself on CUDA."""
    plain = Accelerator.__init__

    def as_on_cuda(self, *arguments, **options):
        plain(self, *arguments, **options)
        if self.mixed_precision == "fp16":
            self.native_amp, self.scaler = True, WatchedScaler()

    Accelerator.__init__ = as_on_cuda


def take_cuda_branches():
    """Where a library chooses by the device and both ways run on a CPU, it now chooses as on a T4."""
    trl_utils._use_triton = lambda _: (
        True
    )  # The loss head gathers the trained positions, and scores only those.
    quantized_products.MatMul8bitFp = quantized_products.MatMul8bitLt
    moe._can_use_grouped_mm = lambda *_: False
    moe._DEVICE_STRATEGIES["cpu"] = lambda _: (T4_BANDWIDTH, False)
    for name in WIDENED_ON_CUDA:
        _autocast_rules.impl(name, _in_float32(name), "AutocastCPU")
    _note_attention()


def _in_float32(name):
    packet, _, overload = name.partition(".")
    operator = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def widened(*arguments, **options):
        wide = [part.float() if getattr(part, "dtype", None) == torch.float16 else part for part in arguments]
        with torch.autocast("cpu", enabled=False):
            return operator(*wide, **options)

    return widened


def _note_attention():
    """Notes whether each call suits the memory-efficient kernel. A T4's only other one is quadratic."""
    plain = torch.nn.functional.scaled_dot_product_attention

    def noted(query, key, value, attn_mask=None, **options):
        parts = [part for part in (query, key, value, attn_mask) if part is not None]
        suits = (
            query.shape[:2] == key.shape[:2] == value.shape[:2]
            and all(part.dtype != torch.bfloat16 and part.stride(-1) == 1 for part in parts)
            and query.shape[-1] % 8 == value.shape[-1] % 8 == 0
        )
        attention_calls.append(suits or key.shape[2] == 1)  # One key costs nothing in any kernel.
        return plain(query, key, value, attn_mask=attn_mask, **options)

    torch.nn.functional.scaled_dot_product_attention = noted


def note_launches():
    """On a CPU, TRL calls a function in place of each Triton kernel, with the very same arguments."""

    def noting(function, kernel):
        def noted(*arguments, **options):
            given = inspect.signature(kernel.fn).bind(*arguments, **options).arguments
            constants = {part.name: given[part.name] for part in kernel.params if part.is_constexpr}
            types = {
                name: "constexpr" if name in constants else _type(value) for name, value in given.items()
            }
            launches[repr((types, constants))] = kernel, types, constants
            return function(*arguments, **options)

        return noted

    for way in ("forward", "backward"):
        function, kernel = (getattr(chunked_logprob, f"_{way}_{kind}") for kind in ("tile", "kernel"))
        setattr(chunked_logprob, f"_{way}_tile", noting(function, kernel))


def _type(value):
    return POINTERS[value.dtype] if torch.is_tensor(value) else NUMBERS[type(value)]


def compile_launches():
    """Each form of a kernel that was called for since the last time, as machine code for the T4."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    compiled = []
    while launches:
        kernel, types, constants = launches.popitem()[1]
        source, target = ASTSource(kernel, types, constants), GPUTarget("cuda", 75, 32)
        binary = triton.compile(source, target=target, options={"enable_fp_fusion": False})
        compiled.append(
            {
                "name": binary.name,
                "logits": types["mm_ptr"],
                "is_for_t4": ".target sm_75" in binary.asm["ptx"] and binary.asm["cubin"][:4] == b"\x7fELF",
                "fits": binary.metadata.shared <= SHARED_MEMORY,
            }
        )
    return compiled
