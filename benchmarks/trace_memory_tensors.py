"""Runs PyTorch code on full-size tensors that are never written to, and counts the bytes alive.

A CPU tensor costs no RAM until its pages are touched. So each floating-point operation is run on the
meta device for its output shapes alone, and answers with untouched memory. Token ids, masks and positions
are really computed. Unlike fake tensors, these pass through bitsandbytes and the trainer unchanged.
"""

import math
import weakref
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

BLOCK = 512  # the CUDA allocator rounds each tensor up to this
FILLED_UP_TO = 1 << 20  # elements of an integer result that get zeros, as they may be used as indices


class LiveBytes(TorchDispatchMode):
    """Counts every storage made inside it, until that storage is freed."""

    def __init__(self, compute: bool = False) -> None:
        super().__init__()
        self.compute = compute
        self.live = self.peak = 0
        self._storages: dict[int, weakref.finalize] = {}
        self._layouts: dict[Any, Any] = {}

    def take_peak(self) -> int:
        """The peak since the last call."""
        peak, self.peak = self.peak, self.live
        return peak

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        skipped = not self.compute and _is_arithmetic(func, args, kwargs)
        result = self._hollow(func, args, kwargs) if skipped else func(*args, **kwargs)
        for tensor in _tensors(result):
            self._count(tensor)
        self.peak = max(self.peak, self.live + _workspace(func, args))
        return result

    def _count(self, tensor: torch.Tensor) -> None:
        storage = tensor.untyped_storage()
        if not tensor.is_meta and id(storage) not in self._storages:
            size = -(-storage.nbytes() // BLOCK) * BLOCK
            self.live += size
            self._storages[id(storage)] = weakref.finalize(storage, self._release, id(storage), size)

    def _release(self, key: int, size: int) -> None:
        del self._storages[key]
        self.live -= size

    def _hollow(self, func: Any, args: Any, kwargs: Any) -> Any:
        schema = func._schema
        if schema.is_mutable and all(result.alias_info for result in schema.returns):
            return kwargs.get("out", args[0]) if schema.returns else None
        key = (func, _signature(args), _signature(tuple(kwargs.items())))
        if key not in self._layouts:
            meta_args, meta_kwargs = tree_map_only(torch.Tensor, _on_meta, (args, kwargs))
            if any(argument.name == "device" and argument.kwarg_only for argument in schema.arguments):
                meta_kwargs["device"] = torch.device("meta")
            self._layouts[key] = func(*meta_args, **meta_kwargs)
        layout = self._layouts[key]
        return (
            _untouched(layout)
            if isinstance(layout, torch.Tensor)
            else tree_map_only(torch.Tensor, _untouched, layout)
        )


def _tensors(values: Any) -> list[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        return [values]
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def _is_arithmetic(func: Any, args: Any, kwargs: Any) -> bool:
    """Whether the operation reads or writes floats or quantized weights, rather than ids or a lone number."""
    if (
        func in _ALIASING
        or torch.Tag.inplace_view in func.tags
        or kwargs.get("device") == torch.device("meta")
    ):
        return False
    tensors = [arg for arg in args if isinstance(arg, torch.Tensor)] or _tensors(args)
    if not tensors:
        size = math.prod(args[0]) if args and isinstance(args[0], list | tuple) else 0
        return size > FILLED_UP_TO or func.overloadpacket is torch.ops.aten.eye
    if tensors[0].is_meta:
        return False
    if func is torch.ops.aten.index.Tensor and any(index.dtype == torch.bool for index in _tensors(args[1])):
        return False  # The result's size depends on the mask. The trainers do this to small tensors only.
    made = kwargs.get("dtype")
    return (
        func.namespace == "bitsandbytes"
        or any(tensor.numel() > 1 and _holds_numbers(tensor.dtype) for tensor in tensors)
        or (made is not None and _holds_numbers(made) and tensors[0].numel() > FILLED_UP_TO)
    )


_ALIASING = {torch.ops.aten._unsafe_view.default, torch.ops.aten.set_.source_Storage_storage_offset}


def _holds_numbers(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype in (torch.uint8, torch.int8)


def _signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype
    return tuple(map(_signature, value)) if isinstance(value, list | tuple) else (type(value), value)


def _on_meta(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")


def _untouched(layout: torch.Tensor) -> torch.Tensor:
    tensor = torch.empty_strided(layout.shape, layout.stride(), dtype=layout.dtype)
    if tensor.numel() <= (1 if _holds_numbers(tensor.dtype) else FILLED_UP_TO):
        tensor.zero_()
    return tensor


def _workspace(func: Any, args: Any) -> int:
    """What a CUDA kernel allocates and frees within one operation, where no dispatch mode sees it."""
    name = func._schema.name
    if name == "bitsandbytes::gemm_4bit":  # the unpacked weight, and its scales twice over
        weights = math.prod(args[2])
        return weights * args[0].element_size() + weights // 8
    if name == "bitsandbytes::int8_scaled_mm":  # the product in int32
        return 4 * args[0].shape[0] * args[1].shape[0]
    if name.startswith("aten::_scaled_dot_product") and name.endswith("backward"):  # dQ in fp32
        return 4 * args[1].numel()
    return 0
