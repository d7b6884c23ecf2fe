"""Made-up rows to search, and tiny models that search them."""

import json
from itertools import product

from tests.support.tiny_encoders import make_tiny_encoder


def catalogue():
    """A passage shares no word with its queries, so only training can join the two."""
    sides = ("red green blue", "cheap dear small", "box ball large and")
    things = product(*(enumerate(side.split()) for side in sides))
    return [
        {"query": f"{opening}{colour} {price} {shape}", "passage": f"{'xyz'[a]} {b} {'klmn'[c]}"}
        for (a, colour), (b, price), (c, shape) in things
        for opening in ("", "the ", "a very ", "it is ")
    ]


def make_tiny_embedder(folder):
    """Laid out as a SentenceTransformer that takes the maximum over its tokens, which is no default."""
    make_tiny_encoder(folder, "bert", "mean")
    pooling = {
        "word_embedding_dimension": 64,
        "pooling_mode_max_tokens": True,
        "pooling_mode_mean_tokens": False,
    }
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    modules = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{name}"}
        for at, (path, name) in enumerate({"": "Transformer", "1_Pooling": "Pooling"}.items())
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    return str(folder)
