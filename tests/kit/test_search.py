"""The index, the loss and the grading of searches."""

import math
import random

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.losses import CachedMultipleNegativesRankingLoss
from sklearn.metrics import ndcg_score

from lora_kit.documents.reading import is_grounded
from lora_kit.evaluate.metric import Outcome
from lora_kit.evaluate.retrieval import grade_ranking
from lora_kit.search.embedders import split_text
from lora_kit.search.index import Index
from lora_kit.search.negatives import mine_negatives
from lora_kit.search.passages import Passage
from lora_kit.search.training import SearchLoss
from lora_kit.tasks.lookup import WAYS, choose_way
from tests.support.search import make_tiny_embedder
from tests.support.tiny_encoders import WORDS


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return SentenceTransformer(make_tiny_embedder(tmp_path_factory.mktemp("embedder")), device="cpu")


def test_ndcg_is_scikit_learns():
    chance, texts = random.Random(0), list(map(str, range(30)))
    for count in (1, 1, 2, 5, 12):
        found, right = chance.sample(texts, 30), chance.sample(texts, count)
        wanted = ndcg_score([[text in right for text in found]], [range(30, 0, -1)], k=10)
        assert grade_ranking(found, right)["ndcg_at_10"] == pytest.approx(wanted)


def test_pieces_fit_and_hold_every_word(embedder):
    chance = random.Random(0)
    for _ in range(30):
        words = [f"{chance.choice(WORDS.split())}{at}" for at in range(chance.randint(1, 200))]
        pieces = split_text(embedder.tokenizer, " ".join(words), room := chance.randint(40, 64))
        assert max(len(embedder.tokenizer.tokenize(piece)) for piece in pieces) <= room
        assert {*words} <= {word for piece in pieces for word in piece.split()}


def test_a_passage_that_also_answers_is_no_negative(embedder):
    """All vectors are alike, so a query's loss is the logarithm of the passages that it is set against."""
    labels = torch.tensor([[0, 0, 3], [1, 1, 0], [2, 0, 4]])  # A query, its passage and a negative.
    loss = SearchLoss(embedder, [(0, 0), (0, 1), (1, 1), (2, 0)], mini_batch_size=2)
    found = loss.eval()([embedder.preprocess(["red"] * 3)] * 3, labels)
    assert found.item() == pytest.approx((math.log(3) + math.log(6) + math.log(4)) / 3, abs=1e-5)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_step_embeds_fewer_tokens_for_the_gradients_of_the_plain_loss(embedder, side, monkeypatch):
    monkeypatch.setattr(embedder.tokenizer, "padding_side", side)
    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS.split(), k=chance.randint(1, 30))) for _ in range(12)]
    labels = torch.tensor([[at, *chance.sample(range(6), 2)] for at in range(11)])
    columns = [[texts[at] for at in column] for column in labels.T]
    columns[1][0] = texts[11]  # Another piece of the same passage.

    def step(loss):
        embedder.eval().zero_grad()
        sizes = []
        with embedder.register_forward_pre_hook(lambda _, given: sizes.append(given[0]["input_ids"].numel())):
            (found := loss(list(map(embedder.preprocess, columns)), labels)).backward()
        return [found, *(each.grad.clone() for each in embedder.parameters() if each.grad is not None)], sum(
            sizes
        )

    wanted, all_tokens = step(CachedMultipleNegativesRankingLoss(embedder, mini_batch_size=3))
    found, tokens = step(SearchLoss(embedder, [], mini_batch_size=3))
    torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-4)
    assert len(found) > 1 and tokens < 0.75 * all_tokens


def test_mining_takes_named_passages_and_then_the_nearest_that_cannot_answer():
    index = Index()
    index.passages, index.vectors, index.owners = [Passage("")] * 5, torch.eye(5), torch.arange(5)
    query = torch.tensor([[0.6, 0.5, 0.4, 0.3, 0.1]])
    assert mine_negatives(index, query, [[1]], [[4]], 3) == [[4, 2, 3]]


def test_an_index_that_was_changed_and_saved_is_as_a_new_one(embedder, tmp_path):
    passages = [
        Passage(f"{word} box " * (1 + 20 * (at % 3)), f"{at % 4}.md") for at, word in enumerate(WORDS.split())
    ]
    changed, new = Index("model"), Index("model")
    changed.add(embedder, passages[:8])
    changed.word_scores(["red"])
    assert changed.add(embedder, passages) == len(passages) - 8
    changed.remove({"1.md"})
    changed.save(tmp_path / "index")
    new.add(embedder, [each for each in passages if each.document != "1.md"])
    for index in (changed, Index.read((tmp_path / "index").read_bytes())):
        assert index.passages == new.passages and index.owners.equal(new.owners)
        assert index.vectors.allclose(new.vectors, atol=1e-5)
        assert next(index.search(["blue"], new.vectors[:1], 1, bm25_weight=1))[0].text.startswith("blue")


@pytest.mark.parametrize(
    ("answer", "grounded"),
    [
        ("The mast is 23 metres tall.", True),
        ("Yes, it is made of steel.", True),
        ("It has 11 rungs.", True),
        ("The mast is 32 metres tall.", False),
        ("How tall is the mast?", False),
        ("Station, Mast", False),
        ("It reaches far above the roofs of the town.", False),
    ],
)
def test_an_answer_must_add_words_of_its_passage(answer, grounded):
    passage = Passage(
        "## Mast\n\nIt is 23 metres tall, made of steel, with eleven rungs.", "a.md", "Station > Mast"
    )
    assert is_grounded(answer, "How tall is the mast?", [passage]) == grounded


@pytest.mark.parametrize(
    ("right", "way"),
    [
        ((28, 26, 27, 2), "untuned"),
        ((30, 10, 27, 2), "checked"),
        ((30, 20, 21, 2), "tuned"),
        ((9, 9, 9, 30), "from_memory"),
    ],
)
def test_another_way_than_the_model_as_it_came_must_earn_its_place(right, way):
    sides = {
        name: Outcome(None, [], {"fact_recall": [1] * count + [0] * (30 - count), "declined": [1]})
        for name, count in zip(WAYS, right, strict=True)
    }
    assert choose_way(sides) == way
