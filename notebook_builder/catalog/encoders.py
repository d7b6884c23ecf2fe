"""Reads the Architecture of an encoder such as BERT, the way transformers would build it as a classifier."""

from collections.abc import Mapping
from typing import NamedTuple, cast

from .architecture import Architecture, Layer, Module, checked_depth

# Their positions start after the padding index, so they lose two.
COUNT_FROM_PADDING = ("camembert", "mpnet", "roberta", "xlm-roberta", "xlm-roberta-xl")


class Names(NamedTuple):
    """What a family calls its modules. The defaults are BERT's."""

    prefix: str
    head: tuple[str, str] = ("classifier.dense", "classifier.out_proj")
    stack: str = "encoder.layer"
    reading: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    writing: str = "attention.output.dense"
    mlp: tuple[str, str] = ("intermediate.dense", "output.dense")
    norms: tuple[str, str] = ("attention.output.LayerNorm", "output.LayerNorm")


ENCODER_FAMILIES = {
    "bert": Names("bert", ("bert.pooler.dense", "classifier")),
    **dict.fromkeys(("camembert", "roberta", "xlm-roberta"), Names("roberta")),
    "mpnet": Names(
        "mpnet",
        reading=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
        writing="attention.attn.o",
        norms=("attention.LayerNorm", "output.LayerNorm"),
    ),
    "deberta-v2": Names(
        "deberta",
        ("pooler.dense", "classifier"),
        reading=("attention.self.query_proj", "attention.self.key_proj", "attention.self.value_proj"),
    ),
    "distilbert": Names(
        "distilbert",
        ("pre_classifier", "classifier"),
        "transformer.layer",
        ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "attention.out_lin",
        ("ffn.lin1", "ffn.lin2"),
        ("sa_layer_norm", "output_layer_norm"),
    ),
    "modernbert": Names(
        "model",
        ("head.dense", "classifier"),
        "layers",
        ("attn.Wqkv",),
        "attn.Wo",
        ("mlp.Wi", "mlp.Wo"),
        ("attn_norm", "mlp_norm"),
    ),
}


def read_encoder(config: Mapping[str, object]) -> Architecture:
    """BERT stands in for a family that is not listed. The caller checks that the sizes are numbers."""
    model_type, sizes = str(config["model_type"]), cast(Mapping[str, int], config)
    names, modern = ENCODER_FAMILIES.get(model_type, ENCODER_FAMILIES["bert"]), model_type == "modernbert"
    hidden, vocab, prefix = sizes["hidden_size"], sizes["vocab_size"], names.prefix
    tables = {"tok_embeddings" if modern else "word_embeddings": vocab}
    if not modern and config.get("position_biased_input", True):
        tables["position_embeddings"] = sizes["max_position_embeddings"] or 512
    if sizes.get("type_vocab_size"):
        tables["token_type_embeddings"] = sizes["type_vocab_size"]
    outer = [
        Module(f"{prefix}.embeddings.{name}", "embedding", rows, hidden) for name, rows in tables.items()
    ]
    outer.append(
        Module(f"{prefix}.embeddings.{'norm' if modern else 'LayerNorm'}", "norm", 1, hidden, not modern)
    )
    outer.append(Module(names.head[0], "head", hidden, hidden, not modern))
    outer += [Module("head.norm", "head", 1, hidden)] if modern else []
    heads, width = sizes["num_attention_heads"], sizes["intermediate_size"]
    modules = (
        *(
            Module(name, "linear", hidden, 3 * hidden // len(names.reading), not modern, "mixer input")
            for name in names.reading
        ),
        Module(names.writing, "linear", hidden, hidden, not modern, "mixer output"),
        Module(names.mlp[0], "linear", hidden, 2 * width if modern else width, not modern, "mlp input"),
        Module(names.mlp[1], "linear", width, hidden, not modern, "mlp output"),
        *(Module(name, "norm", 1, hidden, not modern) for name in names.norms),
    )
    layer = Layer(modules, "attention", heads, heads, hidden // heads, None, width)
    return Architecture(
        model_type=model_type,
        modelled=model_type in ENCODER_FAMILIES,
        hidden_size=hidden,
        vocab_size=vocab,
        tied=False,
        prefix=prefix,
        layers=(layer,) * checked_depth(sizes["num_hidden_layers"]),
        outer=(*outer, Module(names.head[1], "head", hidden, 1, bias=True)),
        stack=f"{prefix}.{names.stack}",
    )
