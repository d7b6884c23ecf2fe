"""A base model's stored tensors with an adapter merged in, one at a time."""

import copy
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from peft import PeftConfig, get_peft_model
from peft.tuners.tuners_utils import BaseTunerLayer
from safetensors import safe_open
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoModelForSpeechSeq2Seq,
    AutoTokenizer,
    PreTrainedModel,
)
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import (
    WeightConverter,
    dot_natural_key,
    rename_source_key,
    revert_weight_conversion,
)

from .requantizing import Requantizer


def read_stored_tensor(file: Path, key: str) -> torch.Tensor:
    # "pread", because the pages of a memory-mapped file would pile up in this process.
    with safe_open(file, "pt", backend="pread") as stored:
        return stored.get_tensor(key)


def list_stored_tensors(files: list[Path]) -> dict[str, Path]:
    file_of: dict[str, Path] = {}
    for file in files:
        with safe_open(file, "pt", backend="pread") as stored:
            file_of |= dict.fromkeys(stored.keys(), file)
    return file_of


class AdapterMerger:
    """Applies a saved adapter to one base tensor at a time. PEFT does the arithmetic, on an empty model."""

    def __init__(self, empty_model: PreTrainedModel, adapter_dir: Path) -> None:
        config = PeftConfig.from_pretrained(str(adapter_dir))
        start = str(getattr(config, "init_lora_weights", True))
        if config.peft_type != "LORA" or config.lora_bias:
            raise ValueError(
                "Only a LoRA adapter without lora_bias can be merged tensor by tensor. Use PEFT's "
                "merge_and_unload() for this one."
            )
        if start.lower().startswith(("pissa", "olora", "loftq", "corda", "astra", "lora_ga")):
            raise ValueError(
                f"init_lora_weights={start!r} changed the base weights, so this adapter does not fit the "
                "stored ones. Save it with path_initial_model_for_weight_conversion, then merge."
            )
        config.init_lora_weights, config.base_model_name_or_path = True, None
        with torch.device("meta"):
            wrapped = get_peft_model(copy.deepcopy(empty_model), config, low_cpu_mem_usage=True)
        self.wrapped, self.requantizer = wrapped.get_base_model(), Requantizer(empty_model, adapter_dir)
        self.file = adapter_dir / "adapter_model.safetensors"
        self.keys = {key.removeprefix("base_model.model."): key for key in list_stored_tensors([self.file])}
        self.unused = set(self.keys)
        # Tied parameters go by several names, and PEFT may have saved only one of them.
        names: dict[int, list[str]] = {}
        self.aliases: dict[str, list[str]] = {}
        for name, parameter in self.wrapped.named_parameters(remove_duplicate=False):
            if re.search(r"\.default(\.|$)", name):
                name = re.sub(
                    r"(?<=magnitude_vector)\.default\.weight|(\.modules_to_save)?\.default", "", name
                )
                self.aliases[name] = names.setdefault(id(parameter), [])
                self.aliases[name].append(name)

    def take(self, *names: str) -> torch.Tensor | None:
        found = [name for name in names if name in self.keys]
        self.unused -= set(found)
        if not found:
            return None
        tensor = read_stored_tensor(self.file, self.keys[found[0]])
        if not tensor.is_floating_point():
            raise ValueError(f"The adapter holds {found[0]} quantized, so it cannot be merged.")
        return tensor

    def merge(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        path, _, leaf = name.rpartition(".")
        dtype, shape = tensor.dtype, tensor.shape
        # Biases, saved modules and saved embeddings replace the base tensor whole.
        saved = self.take(name, f"{path}.base_layer.{leaf}", *self.aliases.get(name, []))
        tensor = self.requantizer.as_trained(name, tensor) if saved is None else saved
        if tensor.shape != shape:
            raise ValueError(
                f"{name} is {tuple(tensor.shape)} in the adapter but {tuple(shape)} in the base."
            )
        # A module of experts is wrapped once for each of its parameters.
        for layer_path, layer in self.wrapped.get_submodule(path).named_modules(prefix=path):
            wraps_it = re.fullmatch(r"(\.base_layer|\.token_adapter)*", layer_path.removeprefix(path))
            changes_it = (
                isinstance(layer, BaseTunerLayer) and getattr(layer, "parameter_name", "weight") == leaf
            )
            if wraps_it and changes_it:
                tensor = self.merge_layer(layer_path, layer, leaf, tensor)
        return tensor.to(dtype)

    def merge_layer(self, path: str, layer: BaseTunerLayer, leaf: str, tensor: torch.Tensor) -> torch.Tensor:
        layer = copy.deepcopy(layer)  # The copy takes the real weights with it when this call ends.
        for own_name, empty in list(layer.named_parameters()):
            if own_name.startswith(("base_layer.", "trainable_tokens_original")):
                continue
            name = re.sub(r"(?<=magnitude_vector)\.default\.weight|\.default", "", f"{path}.{own_name}")
            saved = self.take(name, *self.aliases[name])
            if saved is None or saved.shape != empty.shape:
                raise ValueError(f"The adapter has no {name} of the right shape. Is this its base model?")
            layer.load_state_dict({own_name: saved.float()}, strict=False, assign=True)
        setattr(layer.get_base_layer(), leaf, torch.nn.Parameter(tensor.float(), requires_grad=False))
        layer.merge()
        merged = getattr(layer.get_base_layer(), leaf).data
        if not merged.sum().isfinite():
            raise ValueError(f"Merging {path} gave values that are not finite: the training diverged.")
        return merged


def build_empty_model(folder: Path, adapter_dir: Path, config_changes: dict[str, object]) -> PreTrainedModel:
    """The kind of model that the adapter was trained on, with no weights."""
    config = AutoConfig.from_pretrained(folder)
    loader = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    if any(adapter_dir.glob("*processor_config.json")):  # It was trained on clips or images.
        loader = AutoModelForSpeechSeq2Seq if config.is_encoder_decoder else AutoModelForImageTextToText
    if PeftConfig.from_pretrained(str(adapter_dir)).task_type == "SEQ_CLS":
        loader, config.num_labels = AutoModelForSequenceClassification, 1
    if (adapter_dir / "head.json").exists():  # A classifier's labels.
        head = json.loads((adapter_dir / "head.json").read_bytes())
        config.id2label, config.label2id = (
            {at: name for name, at in head["label2id"].items()},
            head["label2id"],
        )
        config_changes["problem_type"] = head["problem_type"]
    with torch.device("meta"):
        model = loader.from_config(config, dtype=torch.float32)
    if not model.can_generate():
        config_changes |= {
            "architectures": [type(model).__name__],
            "id2label": config.id2label,
            "label2id": config.label2id,
            # The score is read off the last token that is not padding.
            "pad_token_id": AutoTokenizer.from_pretrained(adapter_dir).pad_token_id,
        }
    return model


def stream_merged_tensors(
    folder: Path, files: list[Path], adapter_dir: Path, config_changes: dict[str, object]
) -> Iterator[tuple[str, torch.Tensor]]:
    """Yield the base's tensors, merged, under their stored names. Notes what the config must now say."""
    empty_model = build_empty_model(folder, adapter_dir, config_changes)
    merger = AdapterMerger(empty_model, adapter_dir)
    parameters = empty_model.state_dict()
    file_of = list_stored_tensors(files)

    # transformers renames some tensors as it loads them, and stacks others (experts). Do as it does.
    rules = get_model_conversion_mapping(empty_model)
    converters = [rule for rule in rules if isinstance(rule, WeightConverter)]
    renamings = [rule for rule in rules if not isinstance(rule, WeightConverter)]
    prefix = empty_model.base_model_prefix
    sources: dict[str, list[tuple[str, str | None]]] = {}
    for key in sorted(file_of, key=dot_natural_key):
        name, pattern = rename_source_key(key, renamings, converters, prefix, parameters)
        if name not in parameters:
            name, pattern = rename_source_key(key, [], [], prefix, parameters)
        if name in parameters or empty_model.can_generate():  # A reward model has no output layer.
            sources.setdefault(name, []).append((key, pattern))
    empty_model._weight_conversions = [rule for rule in rules if rule.was_used()]

    largest = max(sources.keys() & parameters.keys(), key=lambda name: parameters[name].numel())
    with safe_open(file_of[sources[largest][0][0]], "pt", backend="pread") as stored:
        stored_type = stored.get_slice(sources[largest][0][0]).get_dtype()
    half = "float16" if empty_model.config.model_type == "whisper" else "bfloat16"  # As each is published.
    if halve := stored_type == "F32":
        config_changes["dtype"] = half

    def merged(name: str, stored_as: str) -> dict[str, torch.Tensor]:
        key, pattern = sources[stored_as][0]
        if pattern is None:
            tensor = read_stored_tensor(file_of[key], key)
            tensors = {key: merger.merge(name, tensor) if name in parameters else tensor}
        else:
            converter = copy.deepcopy(next(rule for rule in converters if pattern in rule.source_patterns))
            for key, pattern in sources[name]:
                converter.add_tensor(name, key, pattern, partial(read_stored_tensor, file_of[key], key))
            loaded = converter.convert(name, model=empty_model, config=empty_model.config)
            loaded = {
                part: merger.merge(part, t[0] if isinstance(t, list) else t) for part, t in loaded.items()
            }
            tensors = {key: t.clone() for key, t in revert_weight_conversion(empty_model, loaded).items()}
        return {
            key: t.to(getattr(torch, half)) if halve and t.is_floating_point() else t
            for key, t in tensors.items()
        }

    for name in sources:
        yield from merged(name, name).items()

    # A tied output layer is seldom stored. It must be, once training has set it apart from the embeddings.
    ties, written = empty_model.all_tied_weights_keys, set(sources)
    for pair in ties.items():
        group = [pair[1], *(name for name in ties if ties[name] == pair[1])]
        stored_name = next(name for name in group if name in sources)
        twins = [merged(name, name if name in sources else stored_name).popitem()[1] for name in pair]
        if not torch.equal(*twins):
            if not empty_model.config.is_encoder_decoder:  # To T5 this says whether to scale its outputs.
                config_changes["tie_word_embeddings"] = False
            for name, tensor in zip(pair, twins, strict=True):
                if name not in written:
                    written.add(name)
                    yield from revert_weight_conversion(empty_model, {name: tensor}).items()

    if not empty_model.can_generate():
        for name in sorted(parameters.keys() - written - ties.keys()):  # The head, which the base lacks.
            if (head := merger.take(name, *merger.aliases.get(name, []))) is None:
                raise ValueError(
                    f"The adapter has no {name}, so it is not a trained reward model or classifier."
                )
            yield name, head.to(torch.bfloat16 if stored_type != "F16" else torch.float16)

    if merger.unused:
        raise ValueError(
            f"{len(merger.unused)} of the adapter's tensors, such as {min(merger.unused)}, match nothing in "
            "the base model. Is this the model that the adapter was trained on?"
        )
