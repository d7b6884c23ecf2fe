"""The classification head: new layers on a model's body, which are trained in full and never quantized."""

import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutputWithPooling
from transformers.utils import cached_file

from ..io.targets import Targets
from ..tokens.batching import USUAL_LENGTH

HEAD_NAMES = ["pooler", "head", "pre_classifier", "classifier", "score"]
UNQUANTIZED = [*HEAD_NAMES, "pooler.dense"]  # transformers matches these at the start or the end of a path.
# The architectures whose merged model can take a mean with layers of its own.
MEAN_POOLED = ("bert", "camembert", "distilbert", "modernbert", "roberta", "xlm-roberta")


class Float32Linear(torch.nn.Linear):
    """In 16 bits, a price would overflow or lose its last digits."""

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())


def is_worth_reporting(record: logging.LogRecord) -> bool:
    """False for transformers' report of loading where only a head is new, since that reads like a failure."""
    text = re.sub(r"\x1b\[[\d;]*m", "", record.getMessage())
    new = re.findall(r"^(\S+) *\| *(?:MISSING|MISMATCH|CONVERSION)", text, re.MULTILINE)
    return "LOAD REPORT" not in text or not all({*HEAD_NAMES} & {*name.split(".")} for name in new)


def expect_new_head(seed: int | None = None) -> None:
    """Call it before loading a model for a task that it has no head for. Part of that head starts at random."""
    if seed is not None:
        torch.manual_seed(seed)
    logger = logging.getLogger("transformers.modeling_utils")
    logger.filters = [each for each in logger.filters if getattr(each, "__module__", "") != __name__]
    logger.addFilter(is_worth_reporting)


def head_modules(model: PreTrainedModel) -> list[str]:
    """BERT keeps the first of them inside its body."""
    names = [*HEAD_NAMES, f"{model.base_model_prefix}.pooler"]
    return [name for name, _ in model.named_modules() if name in names]


def with_head(model: PreTrainedModel, lora: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """The LoRA settings, with the head's layers among those that are trained whole."""
    return {**lora, "modules_to_save": [*(lora.get("modules_to_save") or ()), *head_modules(model)]}


def last_layer(model: torch.nn.Module) -> torch.nn.Linear:
    """With an adapter on the model, that is the adapter's copy."""
    return [layer for layer in model.modules() if isinstance(layer, Float32Linear)][-1]


def keep_head_in_float32(model: PreTrainedModel) -> None:
    """Have the head's last layer compute in float32, whatever the model's precision."""
    head = model.get_submodule(head_modules(model)[-1])
    *_, last = (layer for layer in head.modules() if isinstance(layer, torch.nn.Linear))
    last.float()
    last.__class__ = Float32Linear


def pool_by_mean(model: PreTrainedModel) -> None:
    """Have the head read the mean of all tokens in place of the first token."""

    def pool(
        body: PreTrainedModel,
        _: object,
        given: Mapping[str, torch.Tensor],
        output: BaseModelOutputWithPooling,
    ) -> None:
        mean = (output.last_hidden_state.float() * given["attention_mask"][..., None]).sum(1, keepdim=True)
        output.last_hidden_state = torch.nn.functional.layer_norm(mean, mean.shape[-1:]).to(body.dtype)
        if getattr(body, "pooler", None):
            output.pooler_output = body.pooler(output.last_hidden_state)

    model.base_model.register_forward_hook(pool, with_kwargs=True)


def find_pooling(model_id: str, revision: str | None) -> str | None:
    """How a sentence-embedding model was trained to sum a text up. None for any other model."""
    quietly = {"_raise_exceptions_for_missing_entries": False}
    if not (file := cached_file(model_id, "1_Pooling/config.json", revision=revision, **quietly)):
        return None
    settings = json.loads(Path(file).read_bytes())
    by_mean = settings.get("pooling_mode_mean_tokens") or settings.get("pooling_mode") == "mean"
    return "mean" if by_mean else "token"


def head_arguments(targets: Targets) -> dict[str, object]:
    """For from_pretrained. The labels' names go into the model's config."""
    names = dict(enumerate(targets.labels))
    return {
        "id2label": names,
        "label2id": {names[at]: at for at in names},
        "problem_type": targets.problem_type,
    }


def prepare_head(model: PreTrainedModel, pooling: str | None) -> None:
    """The head starts out with no opinion, and reads a sentence-embedding model as that was trained."""
    keep_head_in_float32(model)
    for weight in last_layer(model).parameters():
        weight.data.zero_()
    kind = model.config.model_type
    model.config.pooling = "mean" if pooling == "mean" and kind in MEAN_POOLED else "default"
    if pooling == "mean" and kind not in MEAN_POOLED:
        print(f"This model was trained on its tokens' mean. In transformers, a {kind} head reads one token.")
    elif pooling == "mean" and kind == "modernbert":
        model.config.classifier_pooling = "mean"
    elif pooling == "mean":
        pool_by_mean(model)
    if pooling:  # The embedding passes the head's first layer unchanged, within the straight part of tanh.
        for layer in model.get_submodule(head_modules(model)[0]).modules():
            if type(layer) is torch.nn.Linear and layer.in_features == layer.out_features:
                layer.weight.data.copy_(torch.eye(layer.in_features) / 2)
                if layer.bias is not None:
                    layer.bias.data.zero_()


def start_from_shares(model: PreTrainedModel, targets: Targets) -> None:
    """Most of several labels are absent from a row. Learning that first would saturate the head."""
    if targets.problem_type == "multi_label_classification" and (bias := last_layer(model).bias) is not None:
        counts = bias.new_tensor([targets.counts[label] for label in targets.labels])
        bias.data = ((counts + 1) / (targets.rows + 2)).logit()


def add_to_head(model: torch.nn.Module, weight: torch.Tensor, bias: torch.Tensor) -> None:
    layer = last_layer(model)
    layer.weight.data += weight.to(layer.weight.device)
    if layer.bias is not None:
        layer.bias.data += bias.to(layer.bias.device)


def set_head(model: torch.nn.Module, weight: torch.Tensor, bias: torch.Tensor) -> None:
    rescale_head(model, 0)
    add_to_head(model, weight, bias)


def rescale_head(model: torch.nn.Module, scale: float, shift: float = 0) -> None:
    """Each output becomes scale * output + shift. It is in the weights, so every export has it."""
    layer = last_layer(model)
    layer.weight.data *= scale
    if layer.bias is not None:
        layer.bias.data = layer.bias.data * scale + shift


def describe_head(model: PreTrainedModel) -> dict[str, object]:
    """What an adapter's own files do not say, as its head.json holds it."""
    names = ("id2label", "label2id", "problem_type", "pooling")
    head = {name: getattr(model.config, name) for name in names}
    return json.loads(json.dumps(head | {"model_type": model.config.model_type}))


def require_same_head(model: PreTrainedModel, adapter: Path) -> None:
    """Stop unless the adapter was trained with this model's labels and pooling."""
    file = adapter / "head.json"
    if not file.exists() or not describe_head(model).items() <= json.loads(file.read_bytes()).items():
        raise RuntimeError(
            f"The adapter in {adapter} has other labels than these rows, or another model's head."
        )


def longest_input(model: PreTrainedModel) -> int:
    """RoBERTa and its kin count their positions from after the padding token's."""
    positions = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if isinstance(positions, torch.nn.Embedding) and positions.padding_idx is not None:
        return positions.num_embeddings - positions.padding_idx - 1
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or USUAL_LENGTH


def reading_limit(model: PreTrainedModel, max_length: int, longest_row: int) -> int:
    """The tokens that are read of a new text. Where no training row was cut, a longer text is read further."""
    if min(max_length, longest_row) > (most := longest_input(model)):
        raise RuntimeError(f"This model reads {most:,} tokens at most. Lower max_length in the settings.")
    return min(most, max_length if longest_row > max_length else max(max_length, USUAL_LENGTH))
