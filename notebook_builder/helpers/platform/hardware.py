"""Adapting to the GPU that the notebook finds: precision, attention and memory."""

import gc
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.integrations import sdpa_attention


def find_device(platform: str | None) -> str:
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties(0)
        print(f"{gpu.name}, {gpu.total_memory / 2**30:.1f} GiB")
        if not _is_ampere_or_newer():
            # Older GPUs have only a quadratic-memory kernel for grouped queries: repeat the keys instead.
            sdpa_attention.use_gqa_in_sdpa = lambda *_, **__: False
        return "cuda"
    if platform == "colab":
        raise RuntimeError("There is no GPU. Choose Runtime > Change runtime type > T4 GPU, then Run all.")
    if platform == "kaggle":
        raise RuntimeError("There is no GPU. Choose Settings > Accelerator > GPU T4 x2, then Run All.")
    print("No GPU was found. Carrying on on the CPU, which is slow for all but the smallest models.")
    return "cpu"


def _is_ampere_or_newer() -> bool:
    # torch.cuda.is_bf16_supported() will not do: it counts a T4's slow emulation.
    return torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= 8


def choose_precision(wanted: str, overflows_in_float16: bool = False) -> torch.dtype:
    if wanted == "bfloat16" and torch.cuda.is_available() and not _is_ampere_or_newer():
        print("This GPU has no bfloat16, so the precision is chosen for it.")
        wanted = "auto"
    if wanted == "auto":
        fits_float16 = torch.cuda.is_available() and not overflows_in_float16
        wanted = "bfloat16" if _is_ampere_or_newer() else "float16" if fits_float16 else "float32"
    print(f"Computing in {wanted}.")
    return getattr(torch, wanted)


def choose_attention(wanted: str) -> str | None:
    if wanted == "flash_attention_2" and not _is_ampere_or_newer():
        print("FlashAttention needs an L4 or newer, so sdpa is used.")
        return None
    return wanted


def free_model(variables: dict[str, Any]) -> None:
    """Let go of the model and all that holds it. A T4 has no room for a second copy."""
    stores = [variables]
    if shell := variables.get("get_ipython", lambda: None)():
        # Jupyter keeps the values that cells have shown, and the last error.
        stores += [variables.get("Out", {}), shell.user_ns_hidden, vars(shell.displayhook)]
        shell.InteractiveTB.tb = shell.last_execution_result = None
    for store in stores:
        store.update(dict.fromkeys([name for name, value in store.items() if _holds_weights(value)]))
    # An error, such as running out of memory, keeps every frame that it passed through.
    sys.last_type = sys.last_value = sys.last_traceback = None
    vars(sys).pop("last_exc", None)
    gc.collect()
    torch.cuda.empty_cache()


def _holds_weights(value: Any) -> bool:
    return isinstance(value, torch.nn.Module) or type(value).__name__.endswith("Trainer")


def prepare_model(model: Any, tokenizer: Any, stop_ids: list[int]) -> Any:
    """Make generation end where training ends an answer."""
    if model.can_generate():
        _stop_generation_at(stop_ids, model, tokenizer)
    else:
        model.config.get_text_config().pad_token_id = (
            tokenizer.pad_token_id
        )  # It scores the last other token.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)  # In 8 bits it warns of a cast on every call.
    for layer in model.modules():
        if type(layer).__name__ == "Linear4bit":
            layer.compute_dtype = model.dtype  # A model stored in 4 bits brings its own, often bfloat16.
            layer.support_avx512bf16_for_cpu = False  # Else evaluating repacks the weights for good.
    return model


def _stop_generation_at(stop_ids: list[int], model: Any, tokenizer: Any) -> None:
    known = model.generation_config.eos_token_id
    known = [] if known is None else known if isinstance(known, list) else [known]
    if stop_ids[0] not in (*known, tokenizer.eos_token_id):
        print(
            "⚠️ The chat template ends answers with a token that this model does not stop at. A base model "
            "may never learn it: for one, call use_chatml(tokenizer) in the cell above, whatever template it has."
        )
    model.generation_config.eos_token_id = list(dict.fromkeys([*stop_ids, *known]))
    model.generation_config.pad_token_id = tokenizer.pad_token_id


def _cast_trainable(model: Any) -> None:
    """Small updates vanish in 16 bits, and the float16 gradient scaler refuses such weights."""
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()
    for layer in model.modules():
        if (
            type(layer).__module__.startswith("bitsandbytes")
            and layer.bias is not None
            and layer.bias.requires_grad
        ):
            layer.forward = _with_bias_outside(layer)


@contextmanager
def trainable_in_float32(model: Any, dtype: torch.dtype) -> Iterator[None]:
    """Build the trainer inside this. TRL would round the adapter to bfloat16, where most small updates are lost."""
    if dtype != torch.float32:
        _cast_trainable(model)
        if model.can_generate():  # TRL generates without autocast, which such weights need.
            model.generate = torch.autocast(model.device.type, dtype, cache_enabled=False)(model.generate)
    exact = [(weight, weight.data) for weight in model.parameters() if weight.requires_grad]
    yield
    for weight, values in exact:
        weight.data = values


def _with_bias_outside(layer: Any) -> Any:
    """bitsandbytes would cast a trained bias back to 16 bits on every call."""
    plain_forward = layer.forward

    def forward(inputs: torch.Tensor) -> torch.Tensor:
        bias, layer.bias = layer.bias, None
        try:
            outputs = plain_forward(inputs)
        finally:
            layer.bias = bias
        return outputs + bias.to(outputs.dtype)

    return forward


def fit_in_memory(trainer: Any) -> None:
    """Try the worst batch now, and step down until it fits. The rows per step stay the same."""
    args = trainer.args
    while not _worst_batch_fits(trainer):
        batch = args.per_device_train_batch_size
        step = batch * args.gradient_accumulation_steps
        least = 2 if "KL_completion_ids" in trainer.train_dataset.column_names else 1  # KTO needs two.
        sizes = range(least * _sharing(args), batch // 2 + 1, _sharing(args))
        if smaller := max((size for size in sizes if step % size == 0), default=0):
            args.per_device_train_batch_size = smaller
            answers = getattr(trainer, "num_generations_eval", 1)  # Those to one prompt must share a batch.
            args.per_device_eval_batch_size = max(smaller // answers, 1) * answers
            args.gradient_accumulation_steps = step // smaller
            trainer._train_batch_size = smaller
            if hasattr(args, "generation_batch_size"):
                args.steps_per_generation = args.steps_per_generation * batch // smaller
            print(
                f"Out of memory at batch {batch}: now batch {smaller} with {step // smaller} accumulation steps."
            )
        elif not args.activation_checkpointing:
            args.activation_checkpointing = True
            print(f"Out of memory at batch {batch}: activation checkpointing is now on.")
        else:
            raise RuntimeError(
                f"The longest row does not fit on this GPU, even at batch {batch}. In the settings, lower "
                "the max length or the rank r, or choose a smaller model. Then Run all."
            )


def _sharing(args: Any) -> int:
    """How many processes share one batch."""
    return args.world_size if args.accelerator_config.split_batches else 1


def _worst_batch_fits(trainer: Any) -> bool:
    try:
        _run_worst_batch(trainer)
        fits = True
    except RuntimeError as error:  # cuBLAS and Triton have their own words for running out.
        if not (
            isinstance(error, torch.OutOfMemoryError) or re.search("out of memory|ALLOC_FAILED", str(error))
        ):
            raise
        fits = False
    trainer.model.zero_grad()
    gc.collect()
    torch.cuda.empty_cache()
    # Several processes must step down together.
    return bool(trainer.accelerator.gather(torch.tensor([int(fits)], device=trainer.args.device)).min())


def _worst_batch(trainer: Any) -> dict[str, Any]:
    rows, size = trainer.train_dataset, trainer.args.per_device_train_batch_size // _sharing(trainer.args)
    if "input_ids" in rows.column_names:
        longest = max(rows, key=lambda row: len(row["input_ids"]))
        labels = (
            max(rows["labels"], key=len) if trainer.model.config.is_encoder_decoder else longest["input_ids"]
        )
        return trainer.data_collator([{**longest, "labels": labels}] * size)

    def length_of(row: dict[str, Any]) -> int:
        answers = [len(row.get(f"{name}_ids", ())) for name in ("chosen", "rejected", "completion")]
        return len(row.get("prompt_ids", ())) + getattr(trainer.args, "max_completion_length", max(answers))

    ids = torch.ones(
        size * (2 if "chosen_ids" in rows.column_names else 1), max(map(length_of, rows)), dtype=torch.long
    )
    mask = torch.ones_like(ids)
    mask[0, -1] = 0  # A batch with padding takes more.
    return {"input_ids": ids, "attention_mask": mask} | (
        {"labels": ids} if trainer.model.can_generate() else {}
    )


def _run_worst_batch(trainer: Any) -> None:
    args, model = trainer.args, trainer.model
    batch = {
        name: value.to(args.device) if torch.is_tensor(value) else value
        for name, value in _worst_batch(trainer).items()
    }
    if model.can_generate() and not model.config.is_encoder_decoder:
        batch["fused_lm_head"] = True
    # Hold the room that the optimizer's state and the step's earlier gradients will take.
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    state_bytes = 2 if "8bit" in args.optim else 0 if args.optim in ("sgd", "adafactor") else 8
    _state = torch.empty(state_bytes * sum(map(torch.numel, weights)), dtype=torch.uint8, device=args.device)
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    if args.activation_checkpointing:
        for_torch = dict(args.activation_checkpointing_kwargs or {})
        own = {name: for_torch.pop(name) for name in ("every_n_layers", "offload") if name in for_torch}
        model.activation_checkpointing_enable(activation_checkpointing_kwargs=for_torch or None, **own)
    model.train()
    with torch.autocast(
        args.device.type, torch.bfloat16 if args.bf16 else torch.float16, args.bf16 or args.fp16
    ):
        output = model(**batch, use_cache=False)
    (output.loss if "labels" in batch else output.logits.sum()).backward()
