"""Which goal a file gets, and what the page says of a file and a goal that disagree."""

import json
from io import BytesIO
from zipfile import ZipFile

import pytest

from components.wording import LINES, help_line, with_labels
from lora_kit.io.options import FileOptions
from notebook_builder import Recipe, build, check
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.inputs import SMALL_MODEL
from notebook_builder.recipe.media import SPEECH_MODEL
from notebook_builder.recipe.presets import PRESETS, SAMPLES
from notebook_builder.render.terminal import describe_plan
from notebook_builder.suggest.lessons import LAYOUTS
from notebook_builder.suggest.readings import readings_of
from tests.page.files import FILES, LABELS, MESSAGES, REPLIES, lines, sheet, zipped
from tests.page.form import table
from tests.page.visitor import rows_in
from tests.recipe.refusals import refused

pytestmark = pytest.mark.usefixtures("offline")
MORE = {
    "stars.csv": sheet({"review": MESSAGES, "stars": [1 + n % 5 for n in range(36)]}),
    "dated.csv": sheet({"Created": [f"2024-01-0{1 + n % 3}" for n in range(36)], "Message": MESSAGES}),
    "senders.csv": sheet({"Message": MESSAGES, "Email": [f"user{n}@example.org" for n in range(36)]}),
    "topics.csv": sheet({"instruction": MESSAGES, "response": REPLIES, "category": LABELS}),
    "rated.jsonl": lines(
        {"prompt": m, "completion": "No.", "label": n % 2 == 0} for n, m in enumerate(MESSAGES)
    ),
    "triples.csv": sheet({"anchor": MESSAGES, "positive": REPLIES, "negative": REPLIES[1:] + REPLIES[:1]}),
    "articles.jsonl": lines({"text": " ".join(REPLIES[n:])} for n in range(20)),
    "mail.zip": zipped({f"{LABELS[n]}/{n}.txt": text for n, text in enumerate(MESSAGES)}),
    "chapters.zip": zipped({f"{LABELS[n]}/{n}.md": text for n, text in enumerate(REPLIES)}),
    "split.zip": zipped({"train.csv": FILES["labelled.csv"], "test.csv": FILES["labelled.csv"]}),
}


@pytest.mark.parametrize(
    ("name", "goal"),
    [
        *((name, "classifier") for name in ("labelled.csv", "stars.csv", "mail.zip")),
        *((name, "chat") for name in ("replies.csv", "topics.csv")),
        *((name, "search") for name in ("faq.csv", "triples.csv")),
        ("sums.csv", "maths"),
        ("pairs.jsonl", "preferences"),
        ("fields.jsonl", "extraction"),
        ("articles.jsonl", "text"),
        ("chapters.zip", "questions"),
    ],
)
def test_a_file_picks_a_goal_and_each_other_reading_builds_too(name, goal, page):
    assert page.bring(name, (FILES | MORE)[name]).answer["goal"] == goal and page.download()
    picked = page.state
    for changes in page.fixes("reading").values():
        page.state = picked
        assert set(page.send(kind="fix", values=changes).preview()["codes"]) <= {"labels_needed"}


@pytest.mark.parametrize(
    "goal", [goal for goal in PRESETS if PRESETS[goal].changes.get("data.source") in SAMPLES]
)
def test_each_goals_sample_is_read_for_that_goal(goal):
    assert readings_of(SAMPLES[PRESETS[goal].changes["data.source"]], FileOptions())[0].goal == goal


def test_tables_in_a_zip_and_verdicts_are_known_too(page, other):
    assert page.bring("split.zip", MORE["split.zip"]).answer["goal"] == "classifier"
    assert other.bring("rated.jsonl", MORE["rated.jsonl"]).form["method"] == "kto" and other.download()


@pytest.mark.parametrize("name", ["dated.csv", "senders.csv"])
def test_dates_and_addresses_are_neither_labels_nor_answers(name, page):
    assert page.bring(name, MORE[name]).preview()["codes"] == ["labels_needed"]


def test_rows_that_are_dropped_with_a_notebook_join_its_own_and_its_bundle_builds_again(
    page, other, tmp_path, monkeypatch
):
    notebook = page.bring("a.csv", table("a")).download()
    other.bring("2 files.zip", zipped({"earlier.ipynb": notebook, "new.csv": table("b", 5)}))
    assert other.answer["views"]["data.earlier_run"] == "beginner" != page.answer["views"]["data.earlier_run"]
    monkeypatch.chdir(tmp_path)
    ZipFile(BytesIO(other.download("bundle"))).extractall()
    assert len(rows_in(build(Recipe.load("recipe.yaml")).content)["train"]) == 35


def test_a_warning_lists_all_its_rows(page):
    repeated = {"prompt": [*MESSAGES, *MESSAGES[:12]], "response": [*REPLIES, *REPLIES[:12]]}
    assert "38–49" in page.bring("a.csv", sheet(repeated)).preview()["panels"]["problems"]


def test_a_chosen_goal_and_named_columns_are_left_alone(page, other):
    assert page.set({"goal": "chat"}).bring("a.csv", FILES["labelled.csv"]).answer["goal"] == "chat"
    assert (
        other.set({"data.response_column": "Sort"}).bring("a.csv", FILES["labelled.csv"]).state.goal == "chat"
    )


def test_the_offered_goal_keeps_a_model_that_suits_it_and_no_other(page, other):
    for form, model in ((page, SMALL_MODEL), (other, SPEECH_MODEL)):
        form.set({"goal": "speech", "model.id": model}).bring("a.csv", FILES["labelled.csv"])
        assert form.preview()["codes"] == ["wrong_goal"]
    assert page.take("Use Classifier").form["model.id"] == SMALL_MODEL
    assert other.take("Use Classifier, with its own model").state.differences() == {}


def test_one_picture_is_asked_for_more(page):
    assert page.bring("one.png", FILES["one.png"]).preview()["codes"] == ["one_media_file"]
    assert page.answer["goal"] == "images"


def test_a_runs_results_and_two_notebooks_are_not_taken_for_documents(page):
    notebook = page.download()
    with refused("several_builds"):
        page.bring("2 files.zip", zipped({"a.ipynb": notebook, "b.ipynb": notebook}))
    with refused("adapter_as_data"):
        page.bring("adapter.zip", zipped({"README.md": "A card", "adapter/adapter_config.json": "{}"}))
    foreign = {"notes.ipynb": json.dumps({"cells": [], "nbformat": 4}), "a.md": " ".join(REPLIES)}
    assert page.bring("docs.zip", zipped(foreign)).answer["goal"] == "questions"


def test_a_lower_row_limit_is_taken_by_a_reopened_notebook(page, other):
    page.bring("a.csv", table("a", 60)).set({"data.max_rows": "40"})
    other.bring("earlier.ipynb", page.download()).set({"data.max_rows": "25"})
    assert len(rows_in(other.download())["train"]) == 25
    other.bring("earlier.ipynb", page.set({"data.max_rows": "99"}).download()).set({"data.max_rows": "all"})
    assert len(rows_in(other.download())["train"]) == 60


def test_a_fix_that_names_a_method_keeps_the_sample_only_until_the_next_goal(page):
    page.set({"goal": "preferences"}).send(kind="fix", values={"method": "kto", "model.revision": "main"})
    assert page.form["data.source"] == "sample-preferences.jsonl" and page.state.values == {}
    assert page.set({"goal": "chat"}).state.recipe() == Recipe(goal="chat")


def test_a_hub_data_sets_split_returns_with_its_name(page):
    page.set({"data.source": "a/b"}).set({"data.split": "extra"}).set({"data.source": "a/bc"})
    assert page.form["data.split"] == "auto"
    assert page.set({"data.source": "a/bcd"}).set({"data.source": "a/b"}).form["data.split"] == "extra"


def test_the_command_line_does_not_say_that_a_model_of_unknown_size_fits():
    def memory(model):
        lines = describe_plan(check(Recipe(model={"id": model})), None, False).splitlines()
        return next(line for line in lines if line.startswith("Memory"))

    assert "unknown" in memory("someone/Giant-V3") and memory("someone/Giant-671B").endswith("does not fit")


def test_each_goal_has_a_layout_and_each_of_a_beginners_fields_one_line():
    assert LAYOUTS.keys() >= PRESETS.keys() and LINES.keys() <= OPTIONS.keys()
    assert [key for key, option in OPTIONS.items() if not option.expert and len(help_line(option)) > 80] == []


def test_keys_become_labels_except_in_the_users_own_text():
    assert with_labels("Set data.sheet. See lora.r, not a.b.") == "Set “Sheet”. See “Rank”, not a.b."
    for text in ("data.sheet.csv: empty", "No column 'data.sheet'.", "In my/data.sheet", "Give lora.r=8"):
        assert with_labels(text) == text
