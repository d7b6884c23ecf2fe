"""Merge a LoRA adapter into its base model without ever holding that model in memory."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import save_file

from ..infer.config import PREDICTOR_CONFIG
from ..train.base_settings import BASE_SETTINGS
from .merged_tensors import stream_merged_tensors

MERGED_SHARD_BYTES = 500_000_000
MERGED_FILES_FROM_BASE = ("generation_config.json", "*processor_config.json", "tokenizer.model")


def fetch_unquantized_base(base: str | Path, revision: str | None) -> tuple[Path, list[Path]]:
    """Return the base model's folder and weight files. What training downloaded is not fetched again."""

    def fetch(*patterns: str) -> Path:
        if Path(base).is_dir():
            return Path(base)
        return Path(snapshot_download(str(base), revision=revision, allow_patterns=list(patterns)))

    folder = fetch("config.json", "model.safetensors.index.json", *MERGED_FILES_FROM_BASE)
    if quantization := json.loads((folder / "config.json").read_bytes()).get("quantization_config"):
        raise ValueError(
            f"{base} is stored quantized ({quantization.get('quant_method', 'bitsandbytes')}), and merging "
            "into it would round the training away. Use the model's 16-bit release, or the adapter alone."
        )
    index = folder / "model.safetensors.index.json"
    names = {"model.safetensors"}
    if index.exists():
        names = set(json.loads(index.read_bytes())["weight_map"].values())
    folder = fetch(*names)
    if missing := sorted(name for name in names if not (folder / name).exists()):
        raise ValueError(
            f"{base} has no {missing[0]}, and merging reads safetensors files only. Load the model and call "
            "save_pretrained(folder), then merge into that folder."
        )
    return folder, [folder / name for name in sorted(names)]


def write_model_shards(tensors: Iterator[tuple[str, torch.Tensor]], folder: Path) -> None:
    shard: dict[str, torch.Tensor] = {}
    shard_keys: list[list[str]] = []
    total_size = 0

    def flush() -> None:
        shard_keys.append(list(shard))
        save_file(shard, folder / f"{len(shard_keys)}.part", metadata={"format": "pt"})
        shard.clear()

    for key, tensor in tensors:
        shard[key] = tensor.contiguous()
        total_size += tensor.nbytes
        del tensor
        if sum(part.nbytes for part in shard.values()) >= MERGED_SHARD_BYTES:
            flush()
    if shard:
        flush()
    weight_map: dict[str, str] = {}
    for number, keys in enumerate(shard_keys, 1):
        name = f"model-{number:05}-of-{len(shard_keys):05}.safetensors"
        (folder / f"{number}.part").rename(folder / name)
        weight_map |= dict.fromkeys(keys, name)
    index = {"metadata": {"total_size": total_size}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


def spell_out_greedy(file: Path) -> None:
    """Servers such as vLLM ignore do_sample, and sample unless the temperature is 0."""
    settings = json.loads(file.read_bytes()) if file.exists() else {}
    if settings.get("do_sample") is False:
        file.write_text(json.dumps(settings | {"temperature": 0.0}, indent=2))


def merge_adapter(
    base_id_or_folder: str | Path,
    revision: str | None,
    adapter_dir: str | Path,
    merged_dir: str | Path,
    model_arguments: dict[str, object] | None = None,
) -> Path:
    """Write base + adapter to `merged_dir` as an ordinary 16-bit model, laid out as the base is.

    Weights that were quantized in training are first rounded in the same way.
    `model_arguments` are the changes to the config that the model was trained with.
    """
    adapter_dir, merged_dir = Path(adapter_dir), Path(merged_dir)
    if not (adapter_dir / "adapter_model.safetensors").exists():
        raise ValueError(f"There is no adapter_model.safetensors in {adapter_dir}. Save the adapter first.")
    folder, files = fetch_unquantized_base(base_id_or_folder, revision)
    holds_input = any(path.resolve().is_relative_to(merged_dir.resolve()) for path in (folder, adapter_dir))
    if holds_input or (any(merged_dir.glob("*")) and not (merged_dir / "config.json").exists()):
        raise ValueError(f"{merged_dir} holds other files, which merging would replace. Choose a new folder.")

    # The work is done next door, so that `merged_dir` never holds half a model.
    unfinished = merged_dir.with_name(merged_dir.name + ".unfinished")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    try:
        changes = dict(model_arguments or {})
        with torch.no_grad():
            write_model_shards(stream_merged_tensors(folder, files, adapter_dir, changes), unfinished)
        config = json.loads((folder / "config.json").read_bytes())
        for part in [name for name in changes if name.endswith("_config") and name in config]:
            config[part] |= changes.pop(part)  # As from_pretrained does, it keeps the part's other values.
        for section in (config, config.get("text_config") or {}):
            section |= changes
            if "dtype" in changes and "torch_dtype" in section:
                section["torch_dtype"] = changes["dtype"]
        (unfinished / "config.json").write_text(json.dumps(config, indent=2))
        for pattern in MERGED_FILES_FROM_BASE:
            for file in folder.glob(pattern):
                shutil.copyfile(file, unfinished / file.name)
        if "id2label" in changes:
            (unfinished / "generation_config.json").unlink(missing_ok=True)
        # The tokenizer, its template and the stop tokens come from the adapter: they are what was trained.
        skipped = shutil.ignore_patterns(
            "adapter_*", "README.md", "config.json", BASE_SETTINGS, PREDICTOR_CONFIG, "*.bin", "*.safetensors"
        )
        shutil.copytree(adapter_dir, unfinished, ignore=skipped, dirs_exist_ok=True)
        spell_out_greedy(unfinished / "generation_config.json")
    except BaseException:
        shutil.rmtree(unfinished)
        raise
    if merged_dir.exists():
        replaced = merged_dir.with_name(merged_dir.name + ".replaced")
        shutil.rmtree(replaced, ignore_errors=True)
        shutil.rmtree(merged_dir.rename(replaced))
    return unfinished.rename(merged_dir)
