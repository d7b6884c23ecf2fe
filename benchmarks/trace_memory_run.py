"""One run of TRL's SFTTrainer as the notebook sets it up, on the code paths that a GPU would take."""

import gc
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import bitsandbytes
import datasets
import tokenizers
import torch
import transformers
from peft import LoraConfig
from transformers.initialization import no_init_weights
from trl import SFTConfig, SFTTrainer

from notebook_builder.catalog.model_facts import GIB, facts_from_config
from notebook_builder.plan.memory import RunShape

from .trace_memory_cases import peft_settings
from .trace_memory_tensors import LiveBytes

ROWS_IN_A_PACK = 4


def trace(config: Mapping[str, Any], run: RunShape) -> dict[str, float]:
    """GiB alive once the model is loaded, and at the peak of each stage. float16 and float32 mean a T4."""
    gc.collect()
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    with tempfile.TemporaryDirectory() as folder, _as_on_a_gpu(run), LiveBytes() as counter:
        model = _load(config, run)
        gc.collect()
        stages = {"weights": counter.live}
        trainer = _trainer(model, config, run, folder)
        counter.take_peak()
        trainer.train()
        stages["training"] = counter.take_peak()
        trainer.evaluate()
        stages["evaluation"] = counter.take_peak()
        trainer.optimizer.state.clear()
        counter.take_peak()
        _generate(trainer.model, run)
        stages["generation"] = counter.take_peak()
    return {stage: round(size / GIB, 4) for stage, size in stages.items()}


def build_config(config: Mapping[str, Any]) -> Any:
    """MXFP4 weights are unpacked before training, so the model is built without them."""
    return transformers.AutoConfig.for_model(
        **{k: v for k, v in config.items() if k != "quantization_config"}
    )


def _load(config: Mapping[str, Any], run: RunShape) -> Any:
    dtype = getattr(torch, run.dtype)
    # Gemma 4's audio tower refuses sdpa by name; left unnamed, each part takes what it can.
    attention = None if run.attention == "sdpa" else run.attention
    with no_init_weights():
        model = transformers.AutoModelForCausalLM.from_config(
            build_config(config), dtype=dtype, attn_implementation=attention
        )
    model.tie_weights()
    if run.quantization == "none":
        return model
    for name, module in list(model.named_modules()):
        if type(module) is torch.nn.Linear and module is not model.get_output_embeddings():
            model.set_submodule(name, _quantized(module, run))
    setattr(model, f"is_loaded_in_{run.quantization}", True)
    return model


def _quantized(linear: Any, run: RunShape) -> Any:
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


class _AsAfterTheFirstStep(transformers.TrainerCallback):
    """Makes the optimizer create its state, which saves tracing a whole step for that."""

    def on_train_begin(self, *args: Any, model: Any, optimizer: Any, **kwargs: Any) -> None:
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.grad = torch.zeros_like(parameter)
        optimizer.step()
        model.zero_grad()


def _trainer(model: Any, config: Mapping[str, Any], run: RunShape, folder: str) -> Any:
    # Every token is trained on, and a batch of several rows holds a shorter one: the worst case.
    count = 2 * run.batch_size
    lengths = [run.length - index % 2 * (run.batch_size > 1) for index in range(count)]
    if run.packing:
        lengths = [run.length // ROWS_IN_A_PACK] * ROWS_IN_A_PACK * count
    rows = datasets.Dataset.from_list([{"input_ids": [1] * n, "labels": [1] * n} for n in lengths])
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<eos>": 0, "word": 1}, "word"))
    facts = facts_from_config("traced", config)
    lora = peft_settings(facts, run.lora)
    trainer = SFTTrainer(
        model=model,
        processing_class=transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<eos>"),
        peft_config=LoraConfig(task_type="CAUSAL_LM", **lora),
        callbacks=[_AsAfterTheFirstStep()],
        train_dataset=rows,
        eval_dataset=rows.select(range(len(rows) // 2)),
        args=SFTConfig(
            output_dir=folder,
            use_cpu=True,
            bf16=run.dtype == "bfloat16",
            optim=run.optim,
            # The peak comes in the second batch, when the first one's gradients are alive.
            max_steps=1,
            gradient_accumulation_steps=2,
            per_device_train_batch_size=run.batch_size,
            per_device_eval_batch_size=run.batch_size,
            train_sampling_strategy="sequential",
            max_length=run.length,
            packing=run.packing,
            pad_to_multiple_of=None,
            activation_checkpointing=run.activation_checkpointing,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
    )
    trainer.remove_callback(transformers.PrinterCallback)
    if run.dtype == "float16":  # accelerate has no fp16 for the CPU; the gradient scaler works in place
        trainer.compute_loss_context_manager = lambda: torch.autocast("cpu", torch.float16)
        for parameter in trainer.model.parameters():
            if parameter.requires_grad:
                parameter.data = parameter.data.float()
    return trainer


def _generate(model: Any, run: RunShape) -> None:
    """Nearly all of the length is prompt, which costs more than tokens that come one by one."""
    prompts = torch.ones(run.generation_batch, run.generation_length - 2, dtype=torch.long)
    mask = torch.ones_like(prompts)
    mask[1:, 0] = 0
    two_tokens = {"max_new_tokens": 2, "min_new_tokens": 2, "do_sample": False, "use_cache": True}
    with torch.no_grad(), torch.autocast("cpu", getattr(torch, run.dtype), enabled=run.dtype != "float32"):
        model.eval().generate(input_ids=prompts, attention_mask=mask, **two_tokens)


@contextmanager
def _as_on_a_gpu(run: RunShape) -> Iterator[None]:
    """Stands in for each place where the libraries choose by device."""
    is_autocast_enabled = torch.is_autocast_enabled
    stand_ins: dict[str, Any] = {
        "torch.is_autocast_enabled": lambda device_type="cpu": is_autocast_enabled(device_type),
        "torch.nn.functional.scaled_dot_product_attention": _fused_attention,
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
