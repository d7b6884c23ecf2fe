"""Loading a tokenizer so that it splits text as it did when the model was trained."""

from transformers import AutoTokenizer, PreTrainedTokenizerBase, TokenizersBackend
from transformers.utils import cached_file


def load_tokenizer(model_id: str, revision: str, **options: object) -> PreTrainedTokenizerBase:
    """The model's tokenizer, with a pad token. It pads on the right unless `options` say otherwise."""
    tokenizer = load_shipped_tokenizer(model_id, revision, **{"padding_side": "right", **options})
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def load_shipped_tokenizer(model_id: str, revision: str, **options: object) -> PreTrainedTokenizerBase:
    """The model's tokenizer.json as it is. AutoTokenizer rebuilds some, and then splits numbers otherwise."""
    quietly = {"_raise_exceptions_for_missing_entries": False}
    if cached_file(model_id, "tokenizer.json", revision=revision, **quietly):
        shipped = TokenizersBackend.from_pretrained(model_id, revision=revision, **options)
        if shipped.eos_token:
            return shipped
    return AutoTokenizer.from_pretrained(model_id, revision=revision, **options)
