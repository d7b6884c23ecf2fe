"""FSDP for a model that does not fit one GPU. Its frozen layers are split; the adapter stays whole on each."""

import gc
import os
from collections.abc import Callable
from datetime import timedelta
from unittest.mock import patch

import torch
from bitsandbytes import functional
from bitsandbytes.nn import Linear4bit
from peft import PeftModel
from torch import distributed
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import Trainer


def load_split(load: Callable[[], PeftModel], device: str) -> PeftModel:
    """Load a model and split its frozen layers among the processes with FSDP.

    `load` gives the model with its adapter, in RAM. A machine's processes take turns, so that one copy must fit.
    """
    if not distributed.is_initialized():
        raise RuntimeError("FSDP needs several processes. Start this with accelerate launch.")
    mesh = init_device_mesh(device, (distributed.get_world_size(),))
    patient = distributed.new_group(timeout=timedelta(days=1))  # The first turn holds the download too.
    for turn in range(int(os.environ["LOCAL_WORLD_SIZE"])):
        if turn == int(os.environ["LOCAL_RANK"]):
            with patch.object(functional, "quantize_4bit", _quantize_on(device)):
                model = _split_layers(load(), mesh, device)
            gc.collect()
        distributed.barrier(patient)
    distributed.destroy_process_group(patient)
    return model


def leave_unwrapped(trainer: Trainer) -> None:
    """Keep the trainer from wrapping a model that FSDP has split.

    The trainer then takes the model as it is split, and averages the adapter's gradients.
    """
    trainer.is_distributed_loading_by_transformers = True


def _quantize_on(device: str) -> Callable[..., tuple[torch.Tensor, functional.QuantState]]:
    """A CPU takes many minutes over a large model, so each weight visits the GPU."""
    quantize = functional.quantize_4bit

    def there_and_back(weight: torch.Tensor, **options: object) -> tuple[torch.Tensor, functional.QuantState]:
        packed, state = quantize(weight.to(device), **options)
        return packed.to(weight.device), state

    return there_and_back


def _split_layers(model: PeftModel, mesh: DeviceMesh, device: str) -> PeftModel:
    base = model.get_base_model()
    kinds = {name for part in base.modules() for name in getattr(part, "_no_split_modules", None) or ()}
    decoder = base.get_decoder()
    layers = [layer for layer in decoder.modules() if type(layer).__name__ in kinds]
    if not layers:
        raise RuntimeError(f"{type(base).__name__} does not name its layers, so FSDP cannot split it.")
    dtype = base.get_input_embeddings().weight.dtype
    for layer in layers:
        for part in layer.modules():
            if isinstance(part, Linear4bit):
                _store_as(part, dtype, device)
        whole = {weight for weight in layer.parameters() if weight.requires_grad or weight.dtype != dtype}
        fully_shard(layer, mesh=mesh, reshard_after_forward=True, ignored_params=whole)
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.device.type != device:
            tensor.data = tensor.data.to(device)
    return model


def _store_as(layer: Linear4bit, dtype: torch.dtype, device: str) -> None:
    """FSDP gathers a layer's weights as one type, so the packed bytes are viewed as that."""
    layer.quant_state, layer.quant_storage = layer.weight.quant_state, dtype
    layer.quant_state.to(device)
    layer.weight.data = layer.weight.data.flatten().view(dtype).unsqueeze(1)
