"""Time and memory of an index of 100,000 passages: embedding them, saving, loading and searching.

python -m benchmarks.search_scale [--encoded N] [--model ID]

Only the first N passages are embedded. The others get random vectors, which take as long to search.
"""

import argparse
import random
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer

from lora_kit.search.embedders import embed_texts, own_prefixes
from lora_kit.search.index import Index
from lora_kit.search.passages import Passage
from lora_kit.search.settings import PIECE_TOKENS
from notebook_builder.recipe.inputs import EMBEDDER

PASSAGES, WORDS, QUERIES = 100_000, 60, 50


@contextmanager
def timed(what: str, share: float = 1) -> Iterator[None]:
    began = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"{what:48} {(time.process_time() - began) * share:9.3f} CPU seconds, peak {peak:.2f} GiB", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoded", type=int, default=PASSAGES)
    parser.add_argument("--model", default=EMBEDDER)
    options = parser.parse_args()
    with timed("Loading the model"):
        embedder = SentenceTransformer(options.model, model_kwargs={"dtype": torch.float32})
        embedder.prompts, embedder.max_seq_length = (
            own_prefixes(embedder.prompts, options.model),
            PIECE_TOKENS,
        )
    # Words of one token each, as unevenly frequent as a language's.
    decoded = (embedder.tokenizer.decode([token]).strip() for token in range(len(embedder.tokenizer)))
    words, chance = [word for word in decoded if word.isalpha()], random.Random(0)
    weights = list(accumulate(1 / rank for rank in range(50, 50 + len(words))))
    passages = [
        Passage(" ".join(chance.choices(words, cum_weights=weights, k=WORDS))) for _ in range(PASSAGES)
    ]
    queries = [" ".join(passage.text.split()[:8]) for passage in passages[:QUERIES]]
    index = Index()
    with timed(f"Embedding {options.encoded:,} passages"):
        index.add(embedder, passages[: options.encoded])
    filler = torch.randn(PASSAGES - options.encoded, index.vectors.shape[1])
    index.vectors = torch.cat([index.vectors, torch.nn.functional.normalize(filler, out=filler)])
    index.owners = torch.cat([index.owners, torch.arange(options.encoded, PASSAGES)])
    index.passages = passages
    del filler
    with tempfile.TemporaryDirectory() as folder:
        with timed("Saving"):
            index.save(file := Path(folder, "index.safetensors"))
        del index
        with timed(f"Loading {file.stat().st_size / 2**20:.0f} MiB"):
            index = Index.read(file.read_bytes())
    for weight in (0, 0.25):
        if weight:
            with timed("Indexing for BM25, once after loading"):
                index.word_scores(queries[:1])
        with timed(f"One query with its embedding, BM25 at {weight}", 1 / QUERIES):
            for query in queries:
                next(index.search([query], embed_texts(embedder, [query], "query"), 10, weight))


if __name__ == "__main__":
    main()
