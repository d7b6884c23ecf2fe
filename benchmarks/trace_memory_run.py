"""One run of a trainer as the notebook sets it up, on the code paths that a GPU would take."""

import gc
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import bitsandbytes
import datasets
import torch
import transformers
from peft import LoraConfig, get_peft_model
from transformers.initialization import no_init_weights

from lora_kit.speed.checking import Speedup
from lora_kit.speed.layers import fused_norm, lean_adapter
from lora_kit.speed.recomputing import selective_recompute
from lora_kit.speed.row_attention import row_attention
from lora_kit.speed.shared_prefixes import shared_prefixes
from lora_kit.train.adapters import only_top_layers
from notebook_builder.catalog.model_facts import GIB, ModelFacts, facts_from_config
from notebook_builder.plan.memory.run_shape import RunShape

from .trace_memory_cases import TASKS, peft_settings, task_of
from .trace_memory_tensors import LiveBytes
from .trace_memory_trainers import make_trainer


def trace(config: Mapping[str, Any], run: RunShape) -> dict[str, float]:
    """GiB alive once the model is loaded, and at the peak of each stage. float16 and float32 mean a T4."""
    gc.collect()
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    facts = facts_from_config("traced", config)
    with tempfile.TemporaryDirectory() as folder, as_on_a_gpu(run), LiveBytes() as counter:
        model = load_for_trace(config, run, TASKS[task_of(run).name][0])
        gc.collect()
        stages = {"weights": counter.live}
        trainer = make_trainer(with_adapter(model, facts, run), run, folder)
        counter.take_peak()
        trainer.train()
        stages["training"] = counter.take_peak()
        trainer.evaluate()
        stages["evaluation"] = counter.take_peak()
        trainer.optimizer.state.clear()
        counter.take_peak()
        if run.generation_batch:
            _generate(trainer.model, run)
        stages["generation"] = counter.take_peak()
    return {stage: round(size / GIB, 4) for stage, size in stages.items()}


def build_config(config: Mapping[str, Any]) -> Any:
    """MXFP4 weights are unpacked before training, so the model is built without them."""
    return transformers.AutoConfig.for_model(
        **{k: v for k, v in config.items() if k != "quantization_config"}
    )


def load_for_trace(config: Mapping[str, Any], run: RunShape, loader: str) -> Any:
    dtype, built = getattr(torch, run.dtype), build_config(config)
    if task_of(run).method == "reward":
        built.num_labels, built.pad_token_id = 1, 0
    # Gemma 4's audio tower refuses sdpa by name; left unnamed, each part takes what it can.
    attention = None if run.attention == "sdpa" else run.attention
    with no_init_weights():
        model = getattr(transformers, loader).from_config(built, dtype=dtype, attn_implementation=attention)
    model.tie_weights()
    if built.is_encoder_decoder:  # Flan-T5's files hold a head of its own.
        model.lm_head.weight = torch.nn.Parameter(torch.empty_like(model.lm_head.weight))
        model.config.decoder_start_token_id = model.generation_config.decoder_start_token_id = 0
    if run.quantization == "none":
        return model
    for name, module in list(model.named_modules()):
        if type(module) is torch.nn.Linear and not name.endswith(("lm_head", "score", ".wo")):
            model.set_submodule(name, quantized_layer(module, run))
    setattr(model, f"is_loaded_in_{run.quantization}", True)
    return model


def quantized_layer(linear: Any, run: RunShape) -> Any:
    sizes = linear.in_features, linear.out_features, False
    weight = linear.weight.data
    if run.quantization == "4bit":
        layer = bitsandbytes.nn.Linear4bit(*sizes, compute_dtype=weight.dtype, device="meta")
        layer.weight = bitsandbytes.nn.Params4bit(
            weight, compress_statistics=run.double_quant, quant_type="nf4", module=layer
        ).to("cpu")
        layer.support_avx512bf16_for_cpu = False
    else:  # outliers depend on the values, so there are none here
        layer = bitsandbytes.nn.Linear8bitLt(*sizes, has_fp16_weights=False, device="meta")
        layer.weight = bitsandbytes.nn.Int8Params(weight, requires_grad=False).to("cpu")
    layer.bias = linear.bias
    return layer


def with_adapter(model: Any, facts: ModelFacts, run: RunShape) -> Any:
    task = task_of(run)
    lora = LoraConfig(task_type=TASKS[task.name][1], **peft_settings(facts, run.lora, task.method))
    if run.lora.top_layers != "all":
        lora = only_top_layers(model, lora, run.lora.top_layers)
    model = get_peft_model(model, lora)
    plain = (shared_prefixes, row_attention, fused_norm, lean_adapter)
    speedups: dict[str, Speedup] = {each.__name__: each for each in plain}
    speedups["selective_recompute"] = selective_recompute(*run.recompute_limits)
    with patch.object(torch.Tensor, "median", torch.Tensor.mean):  # A trace has no values to sort.
        for name in run.speedups:  # Nor any to check, so this leaves out speed_up.
            for module, forward in speedups[name](model.get_base_model()):
                module.forward = partial(forward, module, module.forward)
    return model


def _generate(model: Any, run: RunShape) -> None:
    """Nearly all of the length is prompt, which costs more than tokens that come one by one."""
    prompts = torch.ones(run.generation_batch, run.generation_length - 2, dtype=torch.long)
    mask = torch.ones_like(prompts)
    mask[1:, 0] = 0
    two_tokens = {"max_new_tokens": 2, "min_new_tokens": 2, "do_sample": False, "use_cache": True}
    with torch.no_grad(), torch.autocast("cpu", getattr(torch, run.dtype), enabled=run.dtype != "float32"):
        model.eval().generate(input_ids=prompts, attention_mask=mask, **two_tokens)


@contextmanager
def as_on_a_gpu(run: RunShape) -> Iterator[None]:
    """Stands in for each place where the libraries choose by device."""
    is_autocast_enabled = torch.is_autocast_enabled
    stand_ins: dict[str, Any] = {
        "torch.is_autocast_enabled": lambda device_type="cpu": is_autocast_enabled(device_type),
        "torch.nn.functional.scaled_dot_product_attention": _fused_attention,
        "torch.rms_norm": _FusedNorm.apply,
        "torch.nn.functional.dropout": _fused_dropout,
        "torch.optim.adam._default_to_fused_or_foreach": lambda *args, **kwargs: (False, True),
        "bitsandbytes.autograd._functions.MatMul8bitFp": bitsandbytes.autograd._functions.MatMul8bitLt,
        # On CUDA these three work in place.
        "trl.kernels.chunked_logprob._forward_tile": _in_place,
        "trl.kernels.chunked_logprob._backward_tile": _in_place,
        "trl.kernels.chunked_logprob._addmm_fp32": _in_place,
        "trl.trainer.base_trainer.send_telemetry": _in_place,
    }
    if run.dtype != "bfloat16":
        stand_ins["transformers.integrations.sdpa_attention.use_gqa_in_sdpa"] = lambda *args: False
        stand_ins["transformers.integrations.moe._can_use_grouped_mm"] = lambda *args: False
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in))
        yield


def _in_place(*args: Any, **kwargs: Any) -> None:
    """Allocates nothing."""


class _FusedNorm(torch.autograd.Function):
    """CUDA's kernel keeps its input and a number for each token. A CPU composes the norm of several steps."""

    @staticmethod
    def forward(context: "_FusedNorm", inputs: torch.Tensor, *_: object) -> torch.Tensor:
        context.save_for_backward(inputs, inputs.new_empty(inputs.shape[:-1], dtype=torch.float32))
        return inputs.clone()

    @staticmethod
    def backward(context: "_FusedNorm", gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        return gradient * context.saved_tensors[0], None, None, None


def _fused_dropout(values: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    return torch.native_dropout(values, p, True)[0] if training and p else values


def _fused_attention(
    query: Any, key: Any, value: Any, attn_mask: Any = None, is_causal: bool = False, **options: Any
) -> Any:
    """The kernel that CUDA picks: flash for grouped queries without a mask, else the memory-efficient one."""
    if torch.is_autocast_enabled("cpu"):
        query, key, value = (tensor.to(torch.get_autocast_dtype("cpu")) for tensor in (query, key, value))
    if options.get("enable_gqa"):
        return torch.ops.aten._scaled_dot_product_flash_attention(query, key, value, 0.0, is_causal)[0]
    if attn_mask is not None:
        if attn_mask.dtype == torch.bool:
            attn_mask = torch.empty(attn_mask.shape, dtype=query.dtype)
        attn_mask = attn_mask.expand(*query.shape[:3], key.shape[2])
    return torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, attn_mask, torch.is_grad_enabled(), 0.0, is_causal
    )[0]
