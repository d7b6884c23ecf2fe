"""Readying a loaded model for training, and letting go of it."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from bitsandbytes.nn import Linear4bit
from peft import PeftModel
from torch.distributed.fsdp import FSDPModule
from transformers import PreTrainedModel, Trainer

from ..tokens.encoders import Encoder


def free_model(variables: dict[str, object]) -> None:
    """Let go of the model and all that holds it. A T4 has no room for a second copy."""
    stores = [variables]
    if callable(get_ipython := variables.get("get_ipython")):
        shell = get_ipython()  # Jupyter keeps the values that cells have shown, and the last error.
        stores += [shell.history_manager.output_hist, shell.user_ns_hidden, vars(shell.displayhook)]
        shell.InteractiveTB.tb = shell.last_execution_result = None
    for store in stores:
        store.update({name: None for name in store if isinstance(store[name], torch.nn.Module | Trainer)})
    # An error, such as running out of memory, keeps every frame that it passed through.
    vars(sys).update(last_type=None, last_value=None, last_traceback=None, last_exc=None)
    # NLTK keeps one from its import. A loop over all objects would hold on to its last, perhaps the model.
    for error in [kept for kept in gc.get_objects() if issubclass(type(kept), BaseException)]:
        error.__traceback__ = None
    gc.collect()
    torch.cuda.empty_cache()


def prepare_quantized_layers(model: PreTrainedModel) -> None:
    """Keep 4-bit layers trainable after evaluation, and computing in the model's type."""
    for layer in model.modules():
        if isinstance(layer, Linear4bit):
            layer.support_avx512bf16_for_cpu = False  # Else evaluating repacks the weights for good.
            if model.hf_quantizer.pre_quantized:  # It brings a type of its own, often bfloat16.
                layer.compute_dtype = model.dtype


def stop_where_trained(model: PreTrainedModel, encoder: Encoder) -> None:
    """Make generation end where training ends an answer."""
    known = model.generation_config.eos_token_id
    known = [] if known is None else known if isinstance(known, list) else [known]
    if encoder.stop_ids[0] not in (*known, encoder.tokenizer.eos_token_id):
        advice = "For a base model, call kit.use_template(tokenizer, kit.CHATML) under “Tokens”."
        print(f"⚠️ This model does not stop at its template's end token. {advice}")
    model.generation_config.eos_token_id = list(dict.fromkeys([*encoder.stop_ids, *known]))
    model.generation_config.pad_token_id = encoder.tokenizer.pad_token_id


@contextmanager
def keeping_float32(model: PeftModel) -> Iterator[None]:
    """Keep the trainable weights in float32 while the trainer is built.

    Build the trainer inside this. TRL would round the adapter to bfloat16, where most small updates are lost.
    """
    exact = [(weight, weight.data.float()) for weight in model.parameters() if weight.requires_grad]
    yield
    for weight, values in exact:
        weight.data = values


def widen_norms(model: PeftModel) -> None:
    """A trained bias is held in float32, and a norm takes its weight and its bias in one type."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.LayerNorm) and layer.bias is not None and layer.bias.requires_grad:
            layer.float()


def add_biases_outside(model: PeftModel) -> None:
    """bitsandbytes would cast a trained bias back to 16 bits on every call."""
    for layer in model.modules():
        if (
            type(layer).__module__.startswith("bitsandbytes")
            and layer.bias is not None
            and layer.bias.requires_grad
        ):
            layer.forward = _with_bias_outside(layer)


def _with_bias_outside(layer: torch.nn.Linear) -> Callable[[torch.Tensor], torch.Tensor]:
    plain_forward = layer.forward

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        bias, layer.bias = layer.bias, None
        try:
            outputs = plain_forward(inputs)
        finally:
            layer.bias = bias
        return outputs + bias.to(outputs.dtype)

    return forward


def generate_with_autocast(model: PeftModel, dtype: torch.dtype) -> None:
    """TRL generates without autocast, which float32 weights in a 16-bit model need."""
    plain, device = model.generate, model.device.type

    def generate(*given: object, **named: object) -> object:
        # A new one for each call: these calls nest, and one that is entered twice stays on for good.
        with torch.autocast(device, dtype, cache_enabled=False):
            return plain(*given, **named)

    if dtype != torch.float32:
        model.generate = generate


@contextmanager
def evaluating(model: PreTrainedModel, dtype: torch.dtype) -> Iterator[None]:
    """Run the model as in use: without dropout or gradients, in the precision of training."""
    model.eval()
    with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
        yield


def is_sharded(model: PreTrainedModel) -> bool:
    """A model that FSDP has split cannot generate."""
    return any(isinstance(part, FSDPModule) for part in model.modules())
