"""Made-up rows to search, and tiny models that search them."""

import json
from itertools import product

from notebook_builder.tasks.lookup import RERANKERS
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


def make_tiny_reranker(folder, head):
    import transformers

    make_tiny_encoder(folder, "bert")
    transformers.set_seed(0)
    outputs = 2 if head == "QuestionAnswering" else 1
    getattr(transformers, f"AutoModelFor{head}").from_pretrained(
        folder, num_labels=outputs, max_position_embeddings=512, ignore_mismatched_sizes=True
    ).save_pretrained(folder)
    return str(folder)


def make_search_models(folder, head="QuestionAnswering"):
    """The folders of a tiny embedder and a tiny reranker."""
    return make_tiny_embedder(folder / "embedder"), make_tiny_reranker(folder / "reranker", head)


def stock_search_models(hub, folder):
    """Under the names of those that look passages up, and of their kinds."""
    for names, head in zip(RERANKERS.items(), ("QuestionAnswering", "SequenceClassification"), strict=True):
        for name, model in zip(names, make_search_models(folder / head, head), strict=True):
            hub.add_model(name, model)
