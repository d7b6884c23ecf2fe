"""Choosing the passages and the sentences that a question is answered from."""

from unittest.mock import Mock

import pytest
import torch

from lora_kit.search import rerankers
from lora_kit.search.index import Index
from lora_kit.search.passages import Hit, Passage
from lora_kit.search.rerankers import SPAN_SCALE, PairScorer, SpanFinder, load_reranker, sentences_of
from lora_kit.search.reranking import Retriever
from tests.support.search import make_search_models, make_tiny_reranker

SHORT = Passage(
    "The red box is very cheap and small. The blue ball is dear and large.", "a.md", "Shop > Toys"
)
LONG = Passage("It is a green box and a red ball. " * 120 + "The blue ball is very large.")


@pytest.fixture(scope="module")
def retriever(tmp_path_factory):
    embedder, reranker = make_search_models(tmp_path_factory.mktemp("search"))
    return Retriever({"embedder": (embedder, None), "reranker": (reranker, None), "floor": None}, "cpu")


def test_a_sentence_scores_its_best_start_and_end_over_no_answer(retriever):
    finder, question, sentences = retriever.reranker, "Is it red?", sentences_of(SHORT)
    assert isinstance(finder, SpanFinder) and len(sentences) == 2
    given = finder.tokenizer(question, f"{SHORT.title}: {SHORT.text}", return_tensors="pt")
    output, sizes = finder.model(**given), [len(finder.tokenizer.tokenize(each)) for each in sentences]
    wanted = sum(
        torch.stack([own.max() - logits[0] for own in logits[-1 - sum(sizes) : -1].split(sizes)])
        for [logits] in (output.start_logits, output.end_logits)
    )
    # Beside a longer pair, so that it is padded.
    found, _ = finder.sentence_logits([(question, SHORT), (question, LONG)])
    torch.testing.assert_close(found, SPAN_SCALE * wanted)


@pytest.mark.parametrize("head", ["QuestionAnswering", "SequenceClassification"])
def test_every_sentence_of_a_long_passage_is_read_beside_any_question(head, tmp_path):
    reranker = load_reranker(make_tiny_reranker(tmp_path, head), None, "cpu")
    assert isinstance(reranker, PairScorer) == (head == "SequenceClassification")
    pairs = [("Is it red? " * 300, LONG), ("", SHORT), ("Why?", Passage("?!"))]
    logits = reranker.sentence_logits(pairs)
    assert list(map(len, logits)) == [121, 2, 1] and torch.cat(logits).abs().max() < 5
    assert reranker.passage_logits(pairs).shape == (3,)


@pytest.mark.parametrize("head", ["QuestionAnswering", "SequenceClassification"])
def test_a_pair_is_read_once_and_scores_as_it_does_alone(head, tmp_path, monkeypatch):
    reranker = load_reranker(make_tiny_reranker(tmp_path, head), None, "cpu")
    pairs = [(asked, passage) for asked in ("Is it red?", "Why?") for passage in (SHORT, LONG)]
    alone = torch.stack([reranker.read([pair])[0].max() for pair in pairs])
    monkeypatch.setattr(reranker, "read", read := Mock(wraps=reranker.read))
    torch.testing.assert_close(reranker.passage_logits(pairs[:3] * 2), alone[:3].repeat(2))
    torch.testing.assert_close(reranker.passage_logits(pairs), alone)
    assert [call.args[0] for call in read.mock_calls] == [pairs[:3], pairs[3:]]
    monkeypatch.setattr(rerankers, "MAX_KEPT", 4)
    torch.testing.assert_close(reranker.passage_logits(pairs[:1]), alone[:1])
    assert list(reranker.kept) == pairs[:1]


def test_questions_are_ranked_together_as_they_are_alone(retriever):
    questions, hits = ["Is it red?", "Why?", "Who?"], [Hit(*SHORT, 0.1), Hit(*LONG, 0.2)]
    candidates = [hits, [], hits[::-1]]
    alone = [retriever.rerank([asked], [own])[0] for asked, own in zip(questions, candidates, strict=True)]
    assert retriever.rerank(questions, candidates) == alone and list(map(len, alone)) == [2, 0, 2]
    assert retriever.rerank([], []) == []


def test_a_sentence_is_kept_by_its_passages_score_and_its_own(retriever, monkeypatch):
    second, third = SHORT._replace(document="b.md"), SHORT._replace(document="c.md")
    logits = torch.tensor([[0.0, 3], [9, 7.5], [1, 1]])
    monkeypatch.setattr(retriever.reranker, "sentence_logits", lambda pairs: logits)
    kept = retriever.best_sentences("?", {SHORT: 10, second: 9, third: 8})
    one, two = sentences_of(SHORT)
    assert [each.text for each in kept] == [two, one, SHORT.text]


def test_a_word_in_common_by_chance_loses_to_the_meaning_and_a_code_wins():
    index = Index()
    index.passages = [Passage(f"Filler number {at}") for at in range(48)]
    index.passages += [Passage("Salaries are paid monthly"), Passage("Ask for an advance with form E42")]
    index.vectors, index.owners = torch.eye(50), torch.arange(50)
    meaning = torch.linspace(0, 1, 50).index_put([torch.tensor([48, 49])], torch.tensor([1.3, 1.0]))

    def best(query):
        return next(index.search([query], meaning[None], 1, bm25_weight=0.25))[0].text

    assert best("How far in advance do wages reach my bank account?").startswith("Salaries")
    assert best("E42").endswith("E42")
    assert not index.word_scores(["", "the"]).any()


def test_the_heading_that_passages_share_is_searched_last():
    passage = Passage("### Oiling\nUse SAE 30.", "manual.md", "Pump manual > Care > Oiling")
    assert passage.searched_text == "Care > Oiling\nUse SAE 30.\nPump manual"
    assert passage._replace(section="Oiling").searched_text == "Oiling\nUse SAE 30."
    assert "E42" in Passage("## E42\n## E43\n\nRestart it.", "manual.md", "Pump > E43").searched_text
    assert Passage("# Not a heading\nText").searched_text == "# Not a heading\nText"
