"""Which written pairs are kept and held out, and how answers to them are graded."""

from pathlib import Path
from unittest.mock import Mock

import pytest

from lora_kit.documents.pairs import (
    Pair,
    at_its_sentence,
    is_supported,
    parse_pairs,
    split_statements,
    without_repeats,
)
from lora_kit.documents.writing import PairSearch
from lora_kit.evaluate.facts import FACT_RECALL, recall_of_facts
from lora_kit.evaluate.metric import Outcome
from lora_kit.generation.searches import Draft
from lora_kit.tasks.questions import QuestionTask
from lora_kit.train.runs import Run
from tests.data.rows import as_split
from tests.support.samples import chat

SENTENCE = "It must be oiled every 19 days."
PASSAGE = f"## The pump\n\nThe Zolvex pump draws sea water for the laboratory. {SENTENCE}"


def pair(question, answer):
    return Pair(question, answer, SENTENCE, PASSAGE, "a.md", "model")


def test_a_passage_is_asked_about_sentence_by_sentence():
    text = f"{PASSAGE} Ask Dr. Oakhollow, e.g. about\nthe oil.\n\n"
    text += "- The valve is checked on Mondays at noon\n- The relay is changed once in every year"
    assert split_statements(text) == [
        "The Zolvex pump draws sea water for the laboratory.",
        SENTENCE,
        "Ask Dr. Oakhollow, e.g. about the oil.",
        "- The valve is checked on Mondays at noon",
        "- The relay is changed once in every year",
    ]


@pytest.mark.parametrize(
    ("wanted", "unwritten"),
    [
        ("Q: One?\nA: 1.\nSee:\nQ: Two?\n\nA: 2.\n", "Q: Three?\nA: 3.$"),
        ("Q: One?\nA: 1.\nQ: Two?\nA: 2.$", ""),
        ("Q: One?\nA: 1.$", ""),
        ("Q: One?\nA: 1.\nQ: Two?\nA: ".ljust(90, "2"), "222\n"),
    ],
)
def test_the_writer_stops_at_its_last_wanted_pair_and_leaves_no_half_line(wanted, unwritten):
    model = Mock(**{"generation_config.eos_token_id": ord("$")})
    encoder = Mock(**{"tokenizer.decode": lambda ids: "".join(map(chr, ids))})
    search, ids = PairSearch((model, encoder), 2, samples=False), tuple(map(ord, wanted + unwritten))
    ended = next(filter(search.has_ended, (Draft(0, ids[: at + 1]) for at in range(len(ids)))))
    assert len(ended.tokens) == len(wanted)
    assert parse_pairs(search.text_of(ended)) == [("One?", "1."), ("Two?", "2.")][: 1 + ("2." in wanted)]


def test_pairs_are_read_as_models_write_them():
    written = "Sure!\nQ: One?\nA: 1.\n\n2. **Question:** Two?\n   **Answer:** -2\nQ3: Three?\nA3: C\nQ: Four?"
    assert parse_pairs(written) == [("One?", "1."), ("Two?", "-2"), ("Three?", "C")]


@pytest.mark.parametrize(
    ("question", "answer", "kept"),
    [
        ("How often is the Zolvex pump oiled?", "Every 19 days.", True),
        ("How often is the Zolvex pump oiled?", "It must be oiled every 20 days.", False),
        ("How often is the Zolvex pump oiled?", "Whenever the engineer has time.", False),
        ("Is the pump oiled every 19 days?", "Yes.", False),
        ("How often, according to the text, is the pump oiled?", "Every 19 days.", False),
        ("How many bicycles can the Maren carry?", "19", False),
        ("How often is pump 7 oiled?", "Every 19 days.", False),
    ],
)
def test_only_what_the_passage_supports_is_kept(question, answer, kept):
    assert is_supported(pair(question, answer), "The pump") == kept


def test_a_question_that_nearly_repeats_another_is_dropped():
    questions = [
        "How often is the pump oiled?",
        "How often is the pump oiled ?",
        "How often is this pump oiled?",
        "When does the pump need oil?",
    ]
    assert [each.question for each in without_repeats(pair(each, "19") for each in questions)] == questions[
        ::3
    ]


def test_a_held_out_question_asks_for_a_fact_that_stays_in_training():
    rows = [
        chat(f"Wording {'x' * n} of it?", f"{fact}") | {"source_sentence": f"S{fact}"}
        for fact in range(20)
        for n in range(1 + fact % 4)
    ]
    training, held_out = as_split(rows, "documents")
    assert len(held_out) == 8 and len(training) == 42
    assert all(
        sum(other["source_sentence"] == row["source_sentence"] for other in training) >= 2 for row in held_out
    )


def test_an_answer_earns_nothing_for_repeating_the_question():
    question, expected = "How often is the pump oiled?", "The pump is oiled every 19 days."
    assert recall_of_facts(question, expected, "The pump is oiled often.") == 0
    assert recall_of_facts(question, expected, "Well, as I recall it, once every 19 days or so.") == 1
    assert recall_of_facts(question, "19", "Every 190 days.") == 0


@pytest.mark.parametrize(
    ("right", "grade", "cause"),
    [
        (1, "poor", "look_it_up"),
        (8, "poor", "look_it_up"),
        (19, "fair", "more_wordings"),
        (20, "fair", "none"),
    ],
)
def test_the_verdict_says_when_looking_up_is_better(right, grade, cause):
    before, after, looked_up = (
        Outcome(loss, [("", "", "")] * 20, {"fact_recall": [float(n < count) for n in range(20)]})
        for loss, count in ((2.0, 0), (5.0, right), (None, 20))
    )
    task = object.__new__(QuestionTask)
    task.evaluator = lambda: Mock(count_labels=dict)
    before = before._replace(baselines={"with_passage": looked_up})
    verdict = QuestionTask.verdict(task, Run(Path()), [FACT_RECALL], before, after)
    assert (verdict.grade, verdict.cause) == (grade, cause)
    assert f"{right * 5}% on 20 held-out rows, against 100%" in verdict.text
    assert ("Looking the passage up would serve you better" in verdict.text) == (cause == "look_it_up")


def test_a_pair_about_another_sentence_of_the_passage_is_filed_under_that():
    strayed = pair("What does the Zolvex pump draw?", "Sea water.")
    assert at_its_sentence(strayed).source_sentence == "The Zolvex pump draws sea water for the laboratory."
    assert at_its_sentence(pair("How often is it oiled?", "Every 19 days.")).source_sentence == SENTENCE


def test_like_questions_about_two_facts_are_both_kept():
    pairs = [pair("How much does model A1 hold?", "5 kg"), pair("How much does model A2 hold?", "9 kg")]
    assert without_repeats(pairs) == pairs


def test_words_with_vowel_signs_are_compared_whole():
    assert [recall_of_facts("क्या?", "पानी", answer) for answer in ("पानी।", "पिन")] == [1, 0]
