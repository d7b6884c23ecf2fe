"""The small frozen text encoder of the baselines, and a linear head on it for a chat model that learns labels."""

from collections.abc import Callable, Sequence

import torch
from transformers import AutoModel, AutoTokenizer, PreTrainedModel

from ..train.heads import longest_input
from ..train.linear_probe import probe_labels
from .passes import in_batches

TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256


def load_embedder(
    model_id: str, device: str | torch.device, revision: str | None = None
) -> Callable[[Sequence[str]], torch.Tensor]:
    """A function that gives the mean of each text's tokens."""
    tokenizer = AutoTokenizer.from_pretrained(model_id, revision=revision)
    model = AutoModel.from_pretrained(model_id, revision=revision, dtype=torch.float32, device_map=device)
    limit = min(MAX_TOKENS, longest_input(model))

    @torch.no_grad()
    def embed(texts: Sequence[str]) -> torch.Tensor:
        ids = tokenizer(list(texts), truncation=True, max_length=limit)["input_ids"]

        def compute(batch: list[int]) -> list[torch.Tensor]:
            inputs = tokenizer.pad({"input_ids": [ids[at] for at in batch]}, return_tensors="pt").to(
                model.device
            )
            mask = inputs["attention_mask"][..., None]
            return list(((model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)).float().cpu())

        return torch.stack(in_batches(list(map(len, ids)), 4096, compute))

    return embed


def load_text_encoder(beside: PreTrainedModel) -> Callable[[Sequence[str]], torch.Tensor] | None:
    """It runs on the device of the model `beside`. None where it cannot be downloaded."""
    try:
        return load_embedder(TEXT_ENCODER, beside.device)
    except OSError:
        print(f"The baseline {TEXT_ENCODER} is left out, since it could not be downloaded.")
        return None


def label_with_encoder(
    beside: PreTrainedModel, known: Sequence[str], labels: Sequence[str], asked: Sequence[str]
) -> list[str]:
    embed = load_text_encoder(beside)
    return probe_labels(known, labels, asked, embed) if embed else []
