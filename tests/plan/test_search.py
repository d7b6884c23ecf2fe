"""Reading and planning for search and for looking things up."""

import csv

import pytest

from lora_kit.kinds.loading import load_rows
from lora_kit.search.passages import Judged, judge_queries, passing_score
from notebook_builder import Recipe, check
from notebook_builder.recipe.goals import with_goal
from notebook_builder.recipe.inputs import EMBEDDER, MULTILINGUAL_EMBEDDER
from notebook_builder.recipe.migrate import former_values
from tests.support.samples import write_rows
from tests.support.tiny_encoders import make_tiny_encoder

pytestmark = pytest.mark.usefixtures("offline")

FAQ = [{"question": f"What is the price of item {n}?", "answer": f"It costs {n}."} for n in range(30)]


@pytest.fixture
def plan(tmp_path):
    def make(rows=None, goal="search", **changes):
        given = {"data.source": write_rows(tmp_path / "rows.jsonl", rows)} if rows else {}
        return check(Recipe().override(with_goal(goal, given | changes)))

    return make


def codes(plan):
    return {problem.code: problem for problem in plan.problems}


@pytest.mark.parametrize(
    "records",
    [
        [{"query": "q", "passage": "a", "negative": "b"}],
        [{"anchor": "q", "positive": "a", "negative_1": "b", "negative_2": ""}],
        [{"query": "q", "pos": ["a"], "neg": ["b", "a"]}],
        [{"Question": "q", "Answer": "a", "Wrong answer": '["b"]', "label": "7"}],
        [{"sentence1": "q", "sentence2": text, "score": score} for text, score in (("a", "4,5"), ("b", "1"))],
        [
            {"query": query, "text": text, "label": label}
            for query, text, label in (("q", "a", 1), ("Q ", "b", 0))
        ],
    ],
)
@pytest.mark.parametrize("ending", ["jsonl", "csv"])
def test_each_layout_gives_the_same_judgements(records, ending, tmp_path):
    write_rows(path := tmp_path / f"rows.{ending}", records)
    if ending == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([list(records[0]), *(record.values() for record in records)])
    rows = load_rows(path, "search").rows
    assert judge_queries(rows, passing_score(rows)) == {"q": Judged(["a"], ["b"])}


def test_a_passage_that_only_looks_like_a_list_stays_whole(tmp_path):
    passages = ['[ "$a" = b ] && ls', "[1] See the note."]
    rows = load_rows(
        write_rows(tmp_path / "rows.jsonl", [{"ask": "q", "run": each} for each in passages]), "search"
    ).rows
    assert judge_queries(rows, 0)["q"].right == passages


def test_bad_rows_are_named(plan, tmp_path):
    rows = [
        *FAQ,
        {"question": " ", "answer": "a"},
        {"question": "q", "answer": ""},
        {"question": "q", "answer": "a " * 90},
    ]
    found = plan(rows, **{"model.id": str(make_tiny_encoder(tmp_path / "model", "bert"))})
    assert found.data.selection.train.left_out == {"the query is empty": [31], "the passage is empty": [32]}
    assert list(codes(found)["passages_split"].rows) == [33] and not found.errors


def test_too_few_passages_are_named_until_more_are_given(plan, tmp_path):
    assert codes(plan([row | {"answer": "a"} for row in FAQ]))["too_few_passages"].level == "error"
    few = [row | {"answer": "ab"[n % 2]} for n, row in enumerate(FAQ)]
    assert "few_passages" in codes(plan(few))
    more = write_rows(tmp_path / "more.jsonl", [{"text": row["answer"]} for row in FAQ])
    assert "few_passages" not in codes(plan(few, **{"documents.more_passages": more}))
    assert codes(plan(few, **{"documents.more_passages": "none.csv"}))["no_such_file"].level == "error"


def test_the_model_follows_the_language_and_a_large_one_takes_4_bits(plan):
    assert plan(FAQ).model.id == EMBEDDER
    assert (
        plan([row | {"question": f"Größe {n}?"} for n, row in enumerate(FAQ)]).model.id
        == MULTILINGUAL_EMBEDDER
    )
    large = plan(FAQ, **{"model.id": "Qwen/Qwen3-8B"})
    assert large.value("quantization.mode") == "4bit" and large.memory.fits and not large.errors


def test_documents_are_looked_up_unless_the_recipe_or_the_data_says_otherwise(plan):
    assert plan(goal="questions").task.name == "lookup"
    assert plan(goal="questions", **{"documents.learn": "questions"}).task.name == "questions"
    assert former_values(2, "questions")["documents.learn"] == "questions"
    written = plan(FAQ, goal="questions")
    assert written.task.name == "questions" and "nothing_to_look_up" in codes(written)
    assert plan(goal="questions", **{"output.ollama": True}).errors[0].key == "output.ollama"


def test_a_multimodal_model_is_refused(plan):
    assert "embedder_is_multimodal" in codes(plan(FAQ, **{"model.id": "Qwen/Qwen3.5-0.8B"}))


@pytest.mark.parametrize("goal", ["questions", "search"])
def test_the_fix_for_two_gpus_also_leaves_kaggle(goal):
    recipe = Recipe().override(with_goal(goal, {"hardware.gpu": "2xT4"}))
    fix = next(error for error in check(recipe).errors if error.key == "hardware.num_gpus").fixes[0]
    assert not check(recipe.override(fix.changes)).errors
