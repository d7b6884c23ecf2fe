"""Notebooks that train on documents: on their text, and on questions that are written about them."""

import csv
import re

import pytest

from notebook_builder import check
from notebook_builder.plan.waiting import minutes_by_stage
from tests.support.documents import FORMATS, SCRIPTED_WRITER, sections
from tests.support.kernel import CellError
from tests.support.tiny_media import write_zip

pytestmark = pytest.mark.model

# Run after SCRIPTED_WRITER: the runtime is lost in the second batch.
CUT_OFF = """
writing.SENTENCES_A_BATCH, batches = 20, []
def draft_pairs(writer, sentences, count, plain=writing.draft_pairs):
    batches.append(len(sentences))
    assert len(batches) != 2, "lost"
    return plain(writer, sentences, count)
writing.draft_pairs = draft_pairs
"""


def test_private_documents_give_the_passages_that_the_app_would(
    notebook, short_run, kernel, report, tmp_path
):
    files = {f"{n}.{ending}": make(sections(2, seed=n)) for n, (ending, make) in enumerate(FORMATS.items())}
    changes = {
        "data.source": write_zip(tmp_path / "wiki.zip", files | {"cut.pdf": b"%PDF-"}),
        "documents.passage_length": 100,
    }
    assert "Skipped 'cut.pdf'. It is a damaged PDF" in kernel.run_all(
        notebook(changes | {"data.read_in_notebook": True})
    )
    assert kernel.value("dataset.rows") == check(short_run(changes)).data.selection.rows
    trained, held_out = (
        kernel.value(f"{{row['document'] + row['section'] for row in {side}}}")
        for side in ("train_rows", "eval_rows")
    )
    assert held_out and not {*trained} & {*held_out}
    assert report()["after"]["loss"] < report()["before"]["loss"]


def test_questions_are_written_resumed_edited_and_brought_back(
    notebook, short_run, kernel, tiny, report, tmp_path
):
    changes = {
        "data.source": "sample-manual.md",
        "documents.learn": "questions",
        "documents.writer": tiny("smollm2"),
        "documents.questions": 5,
    }
    assert minutes_by_stage(check(short_run(changes)))["write"][0] > 0
    kernel.load(notebook(changes))
    kernel.cells["data"] += SCRIPTED_WRITER + CUT_OFF
    with pytest.raises(CellError, match="lost"):
        kernel.run_all()
    kernel.edit("data", CUT_OFF, "")
    assert "20 of 29 sentences have their questions already" in kernel.run_all()
    assert "Write 5 differently" in kernel.value(
        "writing.writing_prompt(passages[0], 'It is.', QUESTIONS)[-1]['content']"
    )
    path = tmp_path / "out/questions.csv"
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines(keepends=True)))
    assert (
        len(rows) > 60
        and "unicorns" not in str(rows)
        and all(row["written_by"].startswith("model: ") for row in rows)
    )
    assert "model-written" in (tmp_path / "out/README.md").read_text()
    kernel.execute("from lora_kit.evaluate.evaluators import question_of")
    asked = [{*kernel.value(f"list(map(question_of, {side}))")} for side in ("train_rows", "eval_rows")]
    assert len(asked[1]) >= 10 and not asked[0] & asked[1]
    assert (
        report()["baselines"]["with_passage"]["fact_recall"] is not None
        and "Facts in the answer" in report()["verdict"]["text"]
    )

    edited = re.sub(r"(?m),Vantry\.?,", ",'=Vantry,", path.read_text("utf-8-sig"))
    path.write_text(edited, "utf-8-sig")
    assert "with any changes" in kernel.run_all(until="questions")
    in_notebook = kernel.value("rows")
    kernel.execute("kit.write_questions(passages[:1], load_writer, WRITER, QUESTIONS, folder, SEED + 1)")
    assert "'=Vantry" not in path.read_text("utf-8-sig")
    kernel.run("questions")
    assert kernel.value("rows") == in_notebook  # The edits are back with their seed.
    assert "=Vantry" in [row["messages"][-1]["content"] for row in in_notebook]
    brought_back = check(short_run(changes | {"data.source": str(path)}))
    assert brought_back.data.selection.rows == in_notebook and not brought_back.writer
    assert [problem for problem in brought_back.problems if problem.level != "notice"] == []
    kernel.load(notebook(changes | {"data.source": str(path), "data.read_in_notebook": True}))
    kernel.run_all(until="data")
    assert kernel.value("rows") == in_notebook
