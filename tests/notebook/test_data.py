"""Each way that rows get into the notebook, and that the preview shows what is trained."""

import random

import openpyxl
import pytest

from notebook_builder import Recipe, check
from notebook_builder.data import selection
from tests.support.kernel import CellError
from tests.support.samples import chat, pairs

pytestmark = pytest.mark.model


def unordered(rows):
    return sorted(map(repr, rows))


def test_hub_options_and_the_same_rows_as_the_app(notebook, kernel, hub):
    def reviews(start, stop):
        return [{"title": f"T{n}", "body": "007", "stars": n % 5} for n in range(start, stop)]

    hub.add_dataset("test/reviews", {"train": reviews(900, 910)}, config="other")
    hub.add_dataset(
        "test/reviews", {"train": reviews(800, 810), "fit": reviews(0, 60), "dev": reviews(60, 66)}, "main"
    )
    path = notebook(
        {
            "data.source": "test/reviews",
            "data.config": "main",
            "data.split": "fit",
            "data.max_rows": 25,
            "data.eval_source": "test/reviews",
            "data.eval_split": "dev",
            "data.prompt_template": "Review: {title} {body}",
            "data.response_column": "stars",
        }
    )
    kernel.run_all(path)
    selection = check(Recipe.load(path)).data.selection
    trained = kernel.value("train_rows")
    assert len(trained) == 25
    assert all(row in selection.train.rows for row in trained)
    assert chat("Review: T61 007", "1") in selection.evaluation.rows
    assert unordered(kernel.value("eval_rows")) == unordered(selection.evaluation.rows)


def test_a_hub_set_out_of_reach_is_recognised_by_the_notebook(notebook, kernel, hub):
    turns = [[{"from": "human", "value": f"Q{n}"}, {"from": "gpt", "value": "A"}] for n in range(24)]
    hub.add_dataset("test/unseen", {"train_sft": [{"conversations": t} for t in turns]})
    hub.fail(503)
    try:
        path = notebook({"data.source": "test/unseen"})
    finally:
        hub.recover()
    shown = kernel.run_all(path)
    assert "max_length = " in shown
    assert unordered(kernel.value("train_rows + eval_rows")) == unordered(
        chat(f"Q{n}", "A") for n in range(24)
    )


def test_a_private_path_is_read_by_the_notebook_alone(notebook, kernel, tmp_path):
    changes = {"data.source": "secret.xlsx", "data.read_in_notebook": True, "data.sheet": "Rows"}
    changes |= {"predict.source": "secret.xlsx", "predict.sheet": "New"}
    path = notebook(changes | {"data.prompt_column": "ask", "data.response_column": "code"})
    book = openpyxl.Workbook()
    book.active.append(["prompt", "response"])
    book.active.append(["other", "sheet"])
    sheet = book.create_sheet("Rows")
    for line in [["ask", "code"], *([f"Room {n}?", "007"] for n in range(8)), ["No answer", None]]:
        sheet.append(line)
    new = book.create_sheet("New")
    for line in [["Ask", "owed"], ["Hall?", -1234.5678]]:
        new.append(line)
    book.save(tmp_path / "secret.xlsx")
    assert "the answer is empty: row 10" in kernel.run_all(path)
    assert unordered(kernel.value("train_rows")) == unordered(chat(f"Room {n}?", "007") for n in range(8))
    assert kernel.value("carried['predict'][0]['messages']") == [{"role": "user", "content": "Hall?"}]
    _, answered = openpyxl.load_workbook(tmp_path / "out/answers.xlsx").active.values
    assert answered[:3] == ("Hall?", -1234.5678, kernel.value("answer('Hall?')") or None)


def test_a_private_workbook_with_a_sheet_to_measure_on(notebook, kernel, tmp_path):
    changes = {"data.source": "both.xlsx", "data.eval_source": "both.xlsx", "data.read_in_notebook": True}
    changes |= {
        "data.sheet": "Chats",
        "data.header_row": 2,
        "data.eval_sheet": "Test",
        "data.eval_header_row": 0,
    }
    path = notebook(
        changes | {"data.eval_prompt_column": "column 1", "data.eval_response_column": "column 2"}
    )
    book = openpyxl.Workbook()
    chats, test = book.create_sheet("Chats"), book.create_sheet("Test")
    for line in [["id", "text", "label"], ["chat_id", "role", "message"]]:
        chats.append(line)
    for number in range(4):
        chats.append([number, "user", f"Room {number}?"])
        chats.append([number, "assistant", "007"])
    for line in [["Hall?", "008"], ["Attic?", "#N/A"]]:
        test.append(line)
    book.save(tmp_path / "both.xlsx")
    assert "'column 2' holds the error #N/A" in kernel.run_all(path, until="tokens")
    assert kernel.value("train_rows") == [chat(f"Room {number}?", "007") for number in range(4)]
    assert kernel.value("eval_rows") == [chat("Hall?", "008")]


def test_a_hub_set_is_read_in_its_own_dialect_and_by_its_paths(notebook, kernel, hub):
    spans = [{"question": f"Q{n}", "answers": {"text": [f"A{n}", "other"]}} for n in range(6)]
    hub.add_dataset("test/spans", {"train": spans})
    hub.add_dataset("test/nested", {"test": [{"question": "Q", "gold": {"all": ["x", "y"]}}]})
    changes = {"data.source": "test/spans", "data.eval_source": "test/nested"}
    path = notebook(changes | {"data.eval_response_column": "gold.all[-1]"})
    kernel.run_all(path, until="tokens")
    assert unordered(kernel.value("train_rows")) == unordered(chat(f"Q{n}", f"A{n}") for n in range(6))
    assert kernel.value("eval_rows") == [chat("Q", "y")]


def test_reasoning_is_trained_and_an_answer_with_weight_0_is_not(notebook, kernel):
    rows = [chat(f"Sum {n}?", "No idea.", "Try.", "<think>Add them.</think>Seven.") for n in range(8)]
    for row in rows:
        row["messages"][1]["train"] = False
    path = notebook(family="gpt_oss", rows=rows)
    kernel.run_all(path, until="tokens")
    trained = kernel.value(
        "[tokenizer.decode([n for n in row['labels'] if n >= 0]) for row in task.train_data]"
    )
    thought = "<|channel|>analysis<|message|>Add them.<|end|><|start|>assistant"
    assert trained == [f"{thought}<|channel|>final<|message|>Seven.<|return|>"] * 8


def test_plain_text_is_split_and_not_cut(notebook, kernel, report, assert_same_at_home, tmp_path):
    texts = [f"Глава {n}, " + "слово " * 12 for n in range(20)]
    (tmp_path / "book.csv").write_text(
        "".join(f"{n}|{text}\n" for n, text in enumerate(["text", *texts])), "cp1251"
    )
    changes = {
        "data.format": "text",
        "data.encoding": "cp1251",
        "data.delimiter": "|",
        "training.max_length": 64,
    }
    kernel.run_all(notebook({"data.source": str(tmp_path / "book.csv"), **changes}, family="base"))
    text = kernel.value(
        "tokenizer.decode([n for piece in task.train_data + task.eval_data for n in piece['labels']])"
    )
    assert sorted(text.split("<|endoftext|>")) == sorted([*texts, ""])
    assert kernel.value("max(len(piece['labels']) for piece in task.train_data)") == 64
    assert report()["after"]["loss"] < report()["before"]["loss"]
    assert report()["after"]["stop_rate"] is None
    assert_same_at_home(["Once upon", "The"])
    assert kernel.value("answer('oak ' * 3000, details=True).note").startswith("Not answered")


def test_large_data_is_a_second_file_verified_by_checksum(notebook, kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "EMBED_BYTES", 100)
    path = notebook()
    [second] = tmp_path.glob("data-*.json.gz")
    content = second.read_bytes()
    second.write_bytes(content[:-20])
    with pytest.raises(CellError, match=f"Put {second.name}"):
        kernel.run_all(path)
    (tmp_path / second.name.replace(".json", " (1).json")).write_bytes(content)
    kernel.run_all(path)
    assert unordered(kernel.value("train_rows + eval_rows")) == unordered(
        chat(*row.values()) for row in pairs(30)
    )


@pytest.mark.parametrize("kind", ["long_text", "short_text"])
def test_long_rows_are_counted_alike_in_the_form_and_the_notebook(notebook, kernel, kind):
    generator = random.Random(0)
    rows = [
        chat("word " * generator.randrange(1, 30), "reply " * generator.randrange(1, 20)) for _ in range(19)
    ]
    path = notebook({"training.max_length": 96, "data.answer_kind": kind}, rows=rows)
    plan = check(Recipe.load(path))
    cuts = plan.data.lengths.cuts(96)
    assert 0 < len(cuts.nothing_left) < len(cuts.cut) < 19
    shown = kernel.run_all(path, until="tokens")
    if kind == "long_text":
        assert f"{len(cuts.cut) - len(cuts.nothing_left)} are cut" in shown
        assert f"{len(cuts.nothing_left)} are left out" in shown
    else:
        assert f"{len(cuts.cut)} sequences over 96 tokens are left out" in shown
        assert f"{len(cuts.cut)} do not fit in 96 tokens" in str([*map(str, plan.problems)])
        assert kernel.value("[encoder.stop_ids[0] in row['labels'] for row in task.train_data]") == [True] * (
            19 - len(cuts.cut)
        )
