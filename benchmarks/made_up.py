"""Rows and full-size checkpoints that need no download. They cost the time and memory of real ones."""

import json
import random
from copy import deepcopy
from pathlib import Path

from benchmarks.trace_memory_cases import TASKS
from notebook_builder.catalog.models import catalog_config, catalog_configs, look_up_model
from notebook_builder.tasks import find_task
from tests.support.tiny_encoders import make_encoder_tokenizer
from tests.support.tiny_media import (
    PREPROCESSORS,
    make_tiny_vision_model,
    make_tiny_whisper,
    make_whisper_tokenizer,
)
from tests.support.tiny_models import make_tiny_model, make_tiny_tokenizer

# One token each, in real vocabularies and in the tiny one.
WORDS = ("the", "is", "of", "you", "and", "my", "I", "a")
SHARD_BYTES = 2**30
POOL = 2**24 + 43  # A prime, so that no two rows of a weight start at the same place in it.


def made_up_rows(method: str, count: int, seed: int, typical_words: int) -> list[dict[str, object]]:
    """Most are short and a few are long, as in instruction data."""
    chance = random.Random(seed)

    def turn(role: str) -> list[dict[str, str]]:
        length = 2 + min(round(chance.lognormvariate(0, 0.9) * typical_words), 8 * typical_words)
        return [{"role": role, "content": " ".join(chance.choices(WORDS, k=length))}]

    def row() -> dict[str, object]:
        if method in ("sft", "embed"):
            return {"messages": turn("user") + turn("assistant")}
        if method == "classify":
            return {"prompt": turn("user")[0]["content"], "completion": chance.choice(WORDS[:3])}
        if method in ("grpo", "rloo"):
            return {"prompt": turn("user")}
        return {"prompt": turn("user"), "chosen": turn("assistant"), "rejected": turn("assistant")}

    return [row() for _ in range(count)]


def known_shapes() -> list[str]:
    return list(catalog_configs())


def family_of(model_id: str) -> str:
    """Whose tokenizer and chat template its stand-in gets."""
    model_type = str(catalog_config(model_id)["model_type"])
    return model_type if model_type in ("t5", "qwen3_vl", "whisper") else "qwen3"


def write_tiny_model(folder: Path, model_id: str) -> Path:
    if (family := family_of(model_id)) == "whisper":
        return make_tiny_whisper(folder)
    return (make_tiny_vision_model if family == "qwen3_vl" else make_tiny_model)(folder, family)


def _write_tokenizer(folder: Path, family: str) -> dict[str, int]:
    """With a processor, where the family has one. Returns the ids that the config must name."""
    if family == "whisper":
        make_whisper_tokenizer(folder)
        settings = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 128}
    else:
        make_tiny_tokenizer(folder, family)
        settings = PREPROCESSORS[family] | {"patch_size": 16} if family in PREPROCESSORS else {}
    if settings:
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    added = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["added_tokens"]
    ids = {each["content"]: each["id"] for each in added}
    return {"image_token_id": ids["<|image_pad|>"]} if settings and "<|image_pad|>" in ids else {}


def write_random_model(folder: Path, model_id: str) -> Path:
    """A catalog model's shape with random weights. One shard is in memory at a time."""
    import torch
    import transformers
    from safetensors.torch import save_file

    media_ids = _write_tokenizer(folder, family := family_of(model_id))
    generation = json.loads((folder / "generation_config.json").read_text())
    special = {name: generation.get(name) for name in ("bos_token_id", "eos_token_id")}
    if "decoder_start_token_id" in generation:
        special |= {name: generation[name] for name in ("decoder_start_token_id", "pad_token_id")}
    config = transformers.AutoConfig.for_model(
        **deepcopy(catalog_config(model_id)) | special | media_ids | {"dtype": "bfloat16"}
    )
    with torch.device("meta"):
        loader, _ = TASKS[find_task("sft", look_up_model(model_id)).name]
        model = getattr(transformers, loader).from_config(config)
        if family == "t5":  # transformers ties every new T5; Flan-T5's files hold their own head.
            model.lm_head.weight = torch.nn.Parameter(torch.empty_like(model.shared.weight))
            config.tie_word_embeddings = False
    config.architectures = [type(model).__name__]
    config.save_pretrained(folder)
    _fill_vocabulary(folder / "tokenizer.json", config.get_text_config().vocab_size)

    shards: list[dict[str, torch.Tensor]] = [{}]
    for name, weight in model.named_parameters():
        if 2 * sum(part.numel() for part in shards[-1].values()) > SHARD_BYTES:
            shards.append({})
        shards[-1][name] = weight
    # Drawing billions of numbers takes minutes. Copying them from a pool takes seconds.
    pool = (0.02 * torch.randn(POOL, generator=torch.Generator().manual_seed(0))).bfloat16().repeat(2)
    chance = random.Random(0)
    files: dict[str, str] = {}
    for number, shard in enumerate(shards, 1):
        tensors = {name: torch.empty(weight.shape, dtype=torch.bfloat16) for name, weight in shard.items()}
        for name, tensor in tensors.items():
            start = chance.randrange(POOL)
            for part in tensor.view(-1).split(POOL):
                part.copy_(pool[start : start + len(part)])
            if "norm" in name:
                tensor += 1
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_file(tensors, folder / file, metadata={"format": "pt"})
        files |= dict.fromkeys(tensors, file)
    index = {"metadata": {"total_size": 2 * model.num_parameters()}, "weight_map": files}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    return folder


def write_random_encoder(folder: Path, model_id: str) -> Path:
    from transformers import AutoConfig, AutoModel

    shape = catalog_configs(encoders=True)[model_id]
    make_encoder_tokenizer(folder, shape["model_type"], pooling="mean")
    AutoModel.from_config(AutoConfig.for_model(**shape, pad_token_id=1)).save_pretrained(folder)
    return folder


def _fill_vocabulary(path: Path, size: int) -> None:
    """Else nearly all that the model writes would decode to nothing, and rewards could not differ."""
    tokenizer = json.loads(path.read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary |= {f"Ġ{'z' * (1 + index % 4)}{index}": index for index in range(len(vocabulary), size)}
    path.write_text(json.dumps(tokenizer), encoding="utf-8")
