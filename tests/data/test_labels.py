"""Labels as labelling tools export them, guesses at their columns, and the fixes that are offered."""

import io
import json

import pandas
import pytest

from lora_kit import load_rows
from lora_kit.io.options import FileOptions
from lora_kit.io.spellings import merge_label_spellings
from lora_kit.io.targets import MAX_LABELS, TargetError, find_targets
from lora_kit.kinds.answering import read_new_rows
from notebook_builder import Recipe, check
from tests.data.rows import chat, jsonl, pairs
from tests.support.tiny_media import as_csv, colour_folders, tones, write_zip

TEXTS = [f"This is what the customer with the number {n} wrote." for n in range(24)]
ONE = [["late", "bill", "login"][n % 3] for n in range(24)]
SEVERAL = [sorted([label, *["urgent"] * (n % 2)]) for n, label in enumerate(ONE)]


@pytest.fixture
def load(tmp_path):
    def load(content, name="rows.jsonl", kind="labelled_texts", **options):
        (path := tmp_path / name).write_text(content, encoding="utf-8")
        return load_rows(path, kind, quiet=True, **options)

    return load


def labels_of(dataset):
    targets = find_targets(dataset.rows)
    return [targets.labels_of(row) for row in dataset.rows]


def task(text, labels):
    result = [{"type": "choices", "value": {"choices": labels}}]
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": result}], "project": 1}


EXPORTS = {
    "spacy": lambda text, own: {"text": text, "cats": {k: float(k in own) for k in [*ONE[:3], "urgent"]}},
    "prodigy": lambda text, own: {"text": text, "options": [], "accept": own, "answer": "accept"},
    "label studio": task,
    "its short form": lambda text, own: {
        "text": text,
        "label": json.dumps({"choices": own}) if own[1:] else own[0],
    },
    "doccano": lambda text, own: {"text": text, "label": "#".join(own)},
    "fasttext": lambda text, own: {"text": " ".join([*(f"__label__{each}" for each in own), text])},
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_each_tools_export_gives_the_texts_with_their_labels(load, tool):
    dataset = load(jsonl(*map(EXPORTS[tool], TEXTS, SEVERAL)))
    assert [text for text, _ in pairs(dataset)] == TEXTS and labels_of(dataset) == SEVERAL


def test_rejected_rows_are_left_out_or_warned_of(load):
    records = [{"text": "Hi there", "label": "a", "answer": each} for each in ("accept", "reject", "ignore")]
    dataset = load(jsonl(*records))
    assert pairs(dataset) == [("Hi there", "a")] and sorted(dataset.left_out.values()) == [[2], [3]]
    assert len(load(jsonl(*records), response_column="answer").rows) == 3
    reviewed = load(jsonl(*records).replace("answer", "review"))
    assert "bad_answers_trained" in [note.code for note in reviewed.notes]


@pytest.mark.parametrize("label", [{"name": "a", "by": "me"}, [[0, 2, "PER"]], {"a": 0.3, "b": 0.7}])
def test_a_nested_label_is_not_trained_as_text(load, label):
    dataset = load(jsonl({"text": "Hi there", "label": label}))
    assert not dataset.rows and dataset.dropped == 1


def test_marks_inside_a_label_do_not_part_it(load):
    cells = [", ".join(own).replace("late", "late, lost or broken") for own in SEVERAL]
    expected = [[each.replace("late", "late, lost or broken") for each in own] for own in SEVERAL]
    assert labels_of(load(as_csv(("text", "label"), *zip(TEXTS, cells, strict=True)), "a.csv")) == expected
    names = ["C", "C#", "F#"] * 8
    assert labels_of(load(as_csv(("text", "label"), *zip(TEXTS, names, strict=True)), "a.csv")) == [
        [n] for n in names
    ]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        (
            "Quality,#1 ID,#1 String,#2 String",
            "{flag},{n},{text},{text}",
            ["#1 String", "#2 String", "Quality"],
        ),
        (
            "index,genre,sentence1,sentence2,score",
            "{n},news,{text},{text},0.{n}",
            ["sentence1", "sentence2", "score"],
        ),
        ("user,text,project,team", "ann{n},{text},1,{label}", ["text", "team"]),
        ("question,answer,topic", "{text},{text},{label}", ["question", "topic"]),
    ],
)
def test_columns_are_guessed_from_what_they_hold(load, header, cells, expected):
    lines = [cells.format(n=n, flag=n % 2, text=text, label=ONE[n]) for n, text in enumerate(TEXTS)]
    assert list(load("\n".join([header, *lines]), "a.csv").mapping[1].values()) == expected


def test_a_binary_column_is_passed_over(tmp_path):
    pandas.DataFrame({"text": TEXTS, "blob": b"\xff\0", "team": ONE}).to_parquet(
        path := tmp_path / "a.parquet"
    )
    assert pairs(load_rows(path, "labelled_texts", quiet=True)) == list(zip(TEXTS, ONE, strict=True))


def labelled(labels):
    return [{"messages": chat("user: Hi", f"assistant: {label}")} for label in labels]


def test_1_and_1_0_are_one_label():
    rows = merge_label_spellings(
        labelled([f"{n}{end}" for n in range(10) for end in ("", "", ".0")]), []
    ).rows
    assert find_targets(rows).labels == list("0123456789")


def test_a_full_stop_or_wide_letters_make_no_new_label():
    rows = merge_label_spellings(labelled(["bill", "bill", "bill.", "ｂｉｌｌ", "late", "late"]), []).rows
    assert find_targets(rows).labels == ["bill", "late"]


def test_too_many_labels_name_the_limit_and_the_rows():
    with pytest.raises(TargetError, match="2,000") as refusal:
        find_targets(labelled([*(f"a{n}" for n in range(MAX_LABELS) for _ in range(3)), "rare", "rare"]))
    assert {*refusal.value.answers} == {"rare"}


def test_only_choices_that_give_rows_are_offered(load):
    lines = [(text, ONE[n], "ab"[n % 2], '{"by": "me", "n": "%d"}' % (n % 2)) for n, text in enumerate(TEXTS)]  # noqa: UP031
    [note] = load(as_csv(("text", "team", "mood", "meta"), *lines), "a.csv").notes
    assert [changes["response_column"] for changes in note.choices.values()] == ["team", "mood"]


SOURCES = {
    "pages.zip": {f"{n}.md": " ".join(TEXTS) for n in range(6)},
    "mail.zip": {f"{ONE[n]}/{n}.txt": text for n, text in enumerate(TEXTS)},
    "colours.zip": colour_folders(),
    "tones.zip": tones(),
    "rows.zip": {
        "a.csv": as_csv(("text", "team", "mood"), *((t, ONE[n], "ab"[n % 2]) for n, t in enumerate(TEXTS)))
    },
    "pairs.zip": {
        "a.csv": as_csv(("prompt", "chosen", "rejected"), *((text, "Yes.", "No.") for text in TEXTS))
    },
}


@pytest.mark.parametrize("goal", ["chat", "classifier", "preferences", "speech", "images"])
@pytest.mark.parametrize("name", SOURCES)
def test_each_offered_fix_leads_on_to_a_run_that_can_be_built(name, goal, tmp_path, offline):
    def follow(changes, steps):
        errors = check(Recipe.loads("", [f"{key}={value}" for key, value in changes.items()])).errors
        assert not errors or not steps or errors[0].fixes, (steps, errors[0])
        for fix in errors[0].fixes if errors else ():
            assert fix.label not in steps and len(steps) < 3, (steps, errors[0])
            follow(changes | fix.changes, [*steps, fix.label])

    follow({"goal": goal, "data.source": write_zip(tmp_path / name, SOURCES[name])}, [])


def saved(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


FRAME = pandas.DataFrame({"question": TEXTS}, index=[f"T-{n}" for n in range(24)])
TO_ANSWER = {
    "lines.txt": "\n".join(TEXTS).encode(),
    "gap.txt": "\n".join([*TEXTS[:12], "", *TEXTS[12:]]).encode(),
    "binary.parquet": saved(FRAME.assign(blob=b"\xff\xfe").to_parquet),
    "indexed.csv": saved(FRAME.reset_index(drop=True).to_csv),
    "series.csv": saved(pandas.Series(TEXTS).to_csv),
    **{f"{orient}.json": saved(FRAME.to_json, orient=orient) for orient in ("index", "columns", "split")},
}


@pytest.mark.parametrize(
    "trained", [{"question": "Hi", "answer": "Ho"}, {"messages": chat("user: Hi", "assistant: Ho")}]
)
@pytest.mark.parametrize("name", TO_ANSWER)
def test_rows_to_answer_as_people_save_them(load, tmp_path, name, trained):
    (path := tmp_path / name).write_bytes(TO_ANSWER[name])
    rows, _ = read_new_rows(path, load(jsonl(trained), kind="chats"), FileOptions(), None)
    assert [row["messages"][-1]["content"] for row in rows] == TEXTS
    assert not name.endswith(".json") or [row["cells"]["index"] for row in rows] == list(FRAME.index)
