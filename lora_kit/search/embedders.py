"""A SentenceTransformer around a model that is loaded already, and what it makes of texts."""

from collections.abc import Mapping, Sequence
from unittest.mock import patch

import torch
from peft import PeftModel
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Transformer
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..evaluate.losses import overflowed
from .settings import card_prefixes

SPARE_TOKENS = 4  # A piece that starts inside a word may get more tokens than it had in the whole.
OVERLAP = 1 / 8  # Of a piece, with the one before it.


def wrap_model(
    model: PreTrainedModel,
    model_id: str,
    revision: str | None,
    max_length: int,
    prefixes: Mapping[str, str] | None = None,
) -> SentenceTransformer:
    """With the tokenizer, the pooling and the prefixes of `model_id`. It shares the model's weights."""
    base = model.get_base_model() if isinstance(model, PeftModel) else model
    base.config.use_cache = False  # A decoder would keep the keys and values of every batch.
    with patch.object(Transformer, "_load_model", lambda *_, **__: base):
        embedder = SentenceTransformer(
            model_id, revision=revision, device=str(model.device), similarity_fn_name="cosine"
        )
    embedder[0].model, embedder.max_seq_length = model, max_length
    for module in list(embedder)[1:]:
        module.requires_grad_(False)  # Only the adapter is saved.
    embedder.prompts = dict(prefixes or own_prefixes(embedder.prompts, model_id))
    embedder.default_prompt_name = None
    return embedder


def own_prefixes(stated: Mapping[str, str], model_id: str) -> dict[str, str]:
    passage = stated.get("document") or stated.get("passage") or stated.get("corpus") or ""
    prefixes = {"query": stated.get("query") or "", "document": passage}
    return prefixes if any(prefixes.values()) else prefixes | card_prefixes(model_id)


def room_for_text(embedder: SentenceTransformer, side: str) -> int:
    """The tokens that are left beside the prefix of a "query" or a "document", and the model's own marks."""
    return max(1, embedder.max_seq_length - len(embedder.tokenizer(embedder.prompts[side])["input_ids"]))


def split_text(tokenizer: PreTrainedTokenizerBase, text: str, room: int) -> list[str]:
    """Overlapping pieces of at most `room` tokens, which hold all of the text."""
    if len(text.encode()) < room:
        return [text]
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    if len(spans := encoded["offset_mapping"]) <= room:
        return [text]
    size = max(1, room - SPARE_TOKENS)
    shared = int(size * OVERLAP)
    windows = (spans[at : at + size] for at in range(0, len(spans) - shared, size - shared))
    return [text[window[0][0] : window[-1][1]] for window in windows]


def embed_texts(embedder: SentenceTransformer, texts: Sequence[str], side: str) -> torch.Tensor:
    """A unit vector for each, as a "query" or a "document"."""
    vectors = embedder.encode(
        list(texts), prompt_name=side, convert_to_tensor=True, show_progress_bar=len(texts) > 5000
    )
    if not vectors.isfinite().all():  # Such a passage would come first for every query.
        raise overflowed("An embedding is not finite")
    return torch.nn.functional.normalize(vectors.float()).cpu()
