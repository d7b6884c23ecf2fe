"""A merged classifier that transformers loads with no code of ours."""

import copy
import re
from pathlib import Path

import torch
from peft import PeftModel
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoImageProcessor,
    AutoTokenizer,
    PreTrainedModel,
)

from ..train.files import atomic_write

MEAN_WEIGHT = 4096  # How far the mean outweighs the first token. float16 still holds the product.


def add_pooling_layer(model: PreTrainedModel) -> None:
    """transformers' heads read the first token. One more layer, which attends to all alike, puts the mean there."""
    [layers] = [part for part in model.base_model.modules() if isinstance(part, torch.nn.ModuleList)]
    layers.append(pooling := copy.deepcopy(layers[-1]))
    model.config.num_hidden_layers += 1
    for name, weight in pooling.named_parameters():
        weight.data.zero_()
        if re.search(r"(LayerNorm|layer_norm)\.weight", name):
            weight.data.fill_(1)
        elif re.search(r"(value|v_lin)\.weight", name):
            weight.data.fill_diagonal_(1)
        elif re.search(r"attention\.(output\.dense|out_lin)\.weight", name):
            weight.data.fill_diagonal_(MEAN_WEIGHT)


def is_encoder(model_id: str, revision: str | None) -> bool:
    """Whether the model is an encoder such as BERT."""
    return type(AutoConfig.from_pretrained(model_id, revision=revision)) in MODEL_FOR_MASKED_LM_MAPPING


def merge_in_memory(base: PreTrainedModel, adapter: Path, merged: Path) -> PreTrainedModel:
    """A small model, to be saved as `merged`: in float32 with the very weights that it trained on."""
    if any(merged.glob("*")) and not (merged / "config.json").exists():
        raise ValueError(f"{merged} holds other files, which merging would replace. Choose a new folder.")
    if getattr(base, "is_quantized", False):
        base = base.dequantize(torch.float32)
    return PeftModel.from_pretrained(base.float(), adapter).merge_and_unload()


def merge_classifier(base: PreTrainedModel, adapter: Path, merged: Path) -> Path:
    """For a small model. It is saved in float32 with the very weights that it trained on, so no answer changes."""
    model = merge_in_memory(base, adapter, merged)
    if vars(model.config).pop("pooling") == "mean" and model.config.model_type != "modernbert":
        add_pooling_layer(model)
    processor = AutoImageProcessor if model.main_input_name == "pixel_values" else AutoTokenizer
    with atomic_write(merged) as place:
        model.save_pretrained(place)
        processor.from_pretrained(adapter).save_pretrained(place)
    return merged
