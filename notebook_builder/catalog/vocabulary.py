"""Whether another tokenizer, and the tokens that a recipe names, suit the model's embeddings."""

import json
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ..problems import error, warning
from ..recipe import Fix, ModelOptions, Problem
from ..recipe.problems import quote
from .hub_models import HUB_ID, hub_file, is_folder
from .model_facts import ModelFacts

KEY, ARGUMENTS = "model.tokenizer", "model.tokenizer_kwargs"
OWN = Fix("Use the model's own", {KEY: ""})


def check_tokenizer_options(options: ModelOptions, model: ModelFacts) -> tuple[Problem, ...]:
    """It reads files and asks the Hub, so it belongs with the gathering of facts. Never raises."""
    place = options.tokenizer
    if not (place or options.tokenizer_kwargs):
        return ()
    own = _vocabulary(model.id, options.revision)
    used = _vocabulary(place, "main") if place else own
    if used is None:
        message = (
            f"No tokenizer.json could be read in {quote(place)}, so it is not checked against the model."
        )
        return (warning("tokenizer_unchecked", KEY, message, OWN),) if place else ()
    return (*(_against_model(place, used, own, model) if place else ()), *_named_tokens(options, used))


def _against_model(
    place: str, used: dict[str, int], own: dict[str, int] | None, model: ModelFacts
) -> Iterator[Problem]:
    size, rows = max(used.values(), default=0) + 1, model.architecture.vocab_size
    if model.known and size > rows:
        message = f"{quote(place)} has {size:,} tokens, and the model has embeddings for {rows:,}."
        yield error("tokenizer_too_large", KEY, message, OWN)
    # A chat model's tokenizer may rename a few of its base's reserved tokens, and nothing more.
    elif own and (other := sum(own.get(token) != index for token, index in used.items())) > len(used) / 20:
        message = (
            f"{other:,} of the {len(used):,} tokens of {quote(place)} are not the model's, so it would read "
            "your rows as nonsense. Choose a tokenizer of the same family."
        )
        yield error("tokenizer_mismatch", KEY, message, OWN)


def _named_tokens(options: ModelOptions, vocabulary: dict[str, int]) -> Iterator[Problem]:
    arguments = options.tokenizer_kwargs
    for name, value in arguments.items():
        if name.endswith(("_token", "special_tokens")) and name != "use_auth_token":
            listed = list(value.values()) if isinstance(value, dict) else value
            tokens = listed if isinstance(listed, list) else [listed]
            if new := [token for token in tokens if isinstance(token, str) and token not in vocabulary]:
                message = (
                    f"{quote(new[0])} is not one of the tokenizer's tokens, so the model never learnt it."
                )
                rest = {other: kept for other, kept in arguments.items() if other != name}
                yield error("unknown_token", ARGUMENTS, message, Fix(f"Remove {name}", {ARGUMENTS: rest}))


def _vocabulary(place: str, revision: str) -> dict[str, int] | None:
    file = (
        hub_file(place, revision, "tokenizer.json") if is_folder(place) or HUB_ID.fullmatch(place) else None
    )
    try:
        return _read_vocabulary(file, file.stat().st_mtime_ns) if file else None
    except (AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError):
        return None


@lru_cache(maxsize=2)
def _read_vocabulary(file: Path, _modified: int) -> dict[str, int]:
    stored = json.loads(file.read_bytes())
    pieces = stored["model"]["vocab"]  # Unigram lists each piece with its score.
    pairs = pieces.items() if isinstance(pieces, dict) else [(piece[0], n) for n, piece in enumerate(pieces)]
    added = [(token["content"], token["id"]) for token in stored.get("added_tokens") or ()]
    return {token: int(index) for token, index in (*pairs, *added)}
