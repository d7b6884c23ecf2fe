"""Quantizing a model that was put in place of one that fits in 16 bits."""

import torch
from transformers import AutoConfig, BitsAndBytesConfig, PreTrainedModel

MAX_WEIGHT_SHARE = 0.7  # Of the GPU's memory. Training needs the rest.


def four_bits_if_needed(
    loader: type[PreTrainedModel], model_id: str, revision: str | None, dtype: torch.dtype, **options: object
) -> BitsAndBytesConfig | None:
    """None where the weights fit as they are stored. `options` go to BitsAndBytesConfig."""
    if not torch.cuda.is_available():
        return None
    config = AutoConfig.from_pretrained(model_id, revision=revision)
    if getattr(config, "quantization_config", None):
        return None
    with torch.device("meta"):
        size = loader.from_config(config).num_parameters() * dtype.itemsize
    if size <= MAX_WEIGHT_SHARE * torch.cuda.get_device_properties(0).total_memory:
        return None
    print(f"{model_id} would take {size / 2**30:.1f} GiB, so it is loaded in 4 bits.")
    return four_bits(dtype, **options)


def four_bits(dtype: torch.dtype, **options: object) -> BitsAndBytesConfig:
    """QLoRA's usual quantization: NF4 with double quantization, computing in `dtype`."""
    return BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
        **options,
    )
