"""What is probably not meant gets a message, and following the message ends it."""

import json

import pytest

from notebook_builder import check
from notebook_builder.plan.facts import read_data
from notebook_builder.tasks import find_task
from tests.data.rows import chat, codes, jsonl, said
from tests.data.test_workbooks_and_parquet import workbook
from tests.support.samples import recipe_of, write_rows
from tests.support.tiny_models import make_tiny_tokenizer

EXCHANGE = chat("user: a", "assistant: b")
TEMPLATED = {"prompt": "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n", "completion": "b<|im_end|>"}
REASONED = [EXCHANGE[0], EXCHANGE[1] | {"reasoning": "Hm, yes."}]


@pytest.fixture
def inspect(tmp_path):
    def inspect(records, changes=(), family=None):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text(jsonl(*records))
        recipe = recipe_of({"data.source": str(path)}, dict(changes))
        model = family and str(make_tiny_tokenizer(tmp_path / family, family))
        return read_data(find_task(recipe.method), recipe, model)

    return inspect


def warnings(report):
    return [problem for problem in report.problems if problem.level == "warning"]


@pytest.mark.parametrize(
    "options",
    [
        {"A": "x", "B": "y"},
        {"option_1": "x", "option_2": "y"},
        {"opa": "x", "opb": "y"},
        {"choices": ["x", "y"]},
    ],
    ids=str,
)
def test_a_questions_options_can_be_put_in_the_prompt(inspect, options):
    records = [{"question": "Which?", **options, "correct": "B"}]
    (problem,) = warnings(inspect(records))
    mended = inspect(records, problem.fixes[0].changes)
    asked, answer = (message["content"] for message in mended.selection.rows[0]["messages"])
    assert asked.startswith("Which?") and "x" in asked and "y" in asked and answer == "B"
    assert warnings(mended) == []


@pytest.mark.parametrize(
    "column",
    [
        {"说明": "本店每天早上八点开门，周日休息。"},
        {"ข้อมูล": "ร้านเปิดทุกวันตอนแปดโมงเช้า"},
        {"Kontext": "Montags zu"},
    ],
    ids=range(3),
)
def test_a_context_in_any_language_is_missed(inspect, column):
    records = [{"question": "a", **column, "answer": "b"}]
    template = said(inspect(records)).partition("in the prompt: '")[2].partition("'")[0]
    (row,) = inspect(records, {"data.prompt_template": template}).selection.rows
    assert next(iter(column.values())) in row["messages"][0]["content"]


@pytest.mark.parametrize(
    ("records", "changes", "code", "quoted"),
    [
        ([{"messages": EXCHANGE, "videos": ["a"]}], {}, "media_not_used", "'videos'"),
        ([{"messages": EXCHANGE, "scan": "pages/1.PNG"}], {}, "media_not_used", "'scan'"),
        ([{"messages": EXCHANGE, "kto_tag": False}], {}, "bad_answers_trained", "'kto_tag'"),
        ([{"prompt": "a", "response": "b", "is_correct": "no"}], {}, "bad_answers_trained", "'is_correct'"),
        (
            [{"prompt": "a", "response": "I am {{ bot_name }}."}],
            {},
            "unfilled_placeholder",
            "'{{ bot_name }}'",
        ),
        ([{"prompt": "a", "response": "#VALUE!"}], {}, "spreadsheet_error", "'#VALUE!'"),
        ([{"prompt": "a", "response": "b</s>"}], {}, "control_token", "'</s>'"),
        ([{"prompt": "[INST] a [/INST]", "response": "b"}], {}, "already_templated", "'[INST]'"),
        ([{"messages": [EXCHANGE[0], EXCHANGE[1] | {"weight": 0.5}]}], {}, "weight_ignored", "line 1"),
        ([{"prompt": "a", "answer": "Es sind 1.234,5 kg"}], {"method": "grpo"}, "decimal_comma", "'1.234,5'"),
        ([{"prompt": "a", "answer": "0,125"}], {"method": "grpo"}, "decimal_comma", "'0,125'"),
        (
            [{"prompt": "a", "chosen": chat("assistant: b", "user: c", "assistant: d"), "rejected": "e"}],
            {"method": "dpo"},
            "turn_inside_answer",
            "line 1",
        ),
    ],
    ids=range(12),
)
def test_a_doubt_is_a_warning(inspect, records, changes, code, quoted):
    report = inspect(records, changes)
    assert code in codes(report, "warning") and quoted in said(report, "warning")


@pytest.mark.parametrize(
    ("record", "changes"),
    [
        ({"messages": EXCHANGE, "label": True}, {}),
        ({"prompt": "As JSON", "response": '{"a": {"b": {}}} or {{"c": 1}}'}, {}),
        ({"prompt": "Strike it", "response": "<s>it</s> is struck"}, {}),
        ({"Q": "a", "A": "b"}, {}),
        ({"prompt": "a", "answer": "1,250"}, {"method": "grpo"}),
        ({"prompt": "a", "answer": "(3,5)"}, {"method": "grpo"}),
    ],
    ids=range(6),
)
def test_sound_rows_raise_no_doubt(inspect, record, changes):
    report = inspect([record], changes)
    assert report.selection.rows and warnings(report) == []


def test_token_ids_are_not_text(inspect):
    assert "already_tokenized" in codes(inspect([{"input_ids": [1, 2], "labels": [-100, 2]}]), "error")
    assert "token_ids_as_text" in codes(inspect([{"prompt": [1, 2], "completion": [3]}]))
    assert inspect([{"input_ids": [1, 2], "text": "a"}]).selection.rows == [{"text": "a"}]


def test_an_applied_template_is_trained_as_it_is_once_the_advice_is_followed(inspect):
    (problem,) = warnings(inspect([TEMPLATED], family="qwen2_5"))
    mended = inspect([TEMPLATED], problem.fixes[0].changes, "qwen2_5")
    assert warnings(mended) == []
    assert mended.preview(0, None) == [
        [("context", TEMPLATED["prompt"]), ("trained", "b"), ("stop", "<|im_end|>")]
    ]


@pytest.mark.parametrize("record", [TEMPLATED, {"text": "".join(TEMPLATED.values())}])
def test_another_models_tokens_are_named(inspect, record):
    report = inspect([record], family="gemma3")
    assert "another model's control token, such as '<|im_start|>'" in said(report, "warning")
    assert not any(problem.fixes for problem in warnings(report))


def test_reasoning_that_is_not_trained_is_reported(inspect):
    assert "reasoning_not_trained" in codes(inspect([{"messages": REASONED}], family="llama3_2"), "warning")
    records, changes = (
        [{"messages": REASONED + chat("user: c", "assistant: d")}],
        {"model.enable_thinking": True},
    )
    assert warnings(inspect(records, changes, "qwen3")) == []
    report = inspect(records, changes | {"data.train_on": "everything"}, "qwen3")
    assert "earlier_reasoning_dropped" in codes(report, "warning")


def test_a_rare_lost_call_is_found_outside_the_sample(inspect, monkeypatch):
    monkeypatch.setattr("notebook_builder.data.lengths.SAMPLE_ROWS", 20)

    def calling(count):
        return {"messages": [EXCHANGE[0], {"role": "assistant", "tool_calls": [{"name": "f"}] * count}]}

    report = inspect([*[calling(1)] * 300, calling(2)], family="gpt_oss")
    assert "at least 1 of 301 rows" in said(report, "error") and "line 301" in said(report, "error")


def test_another_sheet_of_the_workbook_is_one_click_away(inspect, tmp_path):
    path = tmp_path / "both.xlsx"
    path.write_bytes(workbook(Train=[["Ask", "Say"], ["a", "b"], ["c", "d"]], Test=[["x", "y"], ["e", "f"]]))
    changes = {"data.source": str(path), "data.eval_source": str(path)}
    changes |= {"data.prompt_column": "Ask", "data.response_column": "Say"}
    [offer] = [problem for problem in inspect([], changes).problems if problem.key == "data.eval_sheet"]
    changes |= offer.fixes[0].changes
    assert "data.eval_prompt_column" in said(inspect([], changes), "error")
    selection = inspect(
        [], changes | {"data.eval_prompt_column": "x", "data.eval_response_column": "y"}
    ).selection
    assert (len(selection.rows), selection.evaluation_rows) == (
        2,
        [{"messages": chat("user: e", "assistant: f")}],
    )
    assert "eval_sheet_not_used" in codes(inspect([], changes | {"data.eval_source": ""}))


def test_the_page_lists_every_row_that_is_left_out_as_text(tmp_path, offline):
    from components.panels.data import facts_panel

    odd = {"messages": chat("<b>: a")}
    rows = write_rows(tmp_path / "rows.jsonl", [{"messages": EXCHANGE}, odd] * 12 + [odd] * 3)
    shown = facts_panel(check(recipe_of({"data.source": rows})))
    assert "2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24–27" in shown and "<b>" not in shown


@pytest.mark.parametrize(("header", "asked"), [("x,y", []), ("u,v", ["data.eval_prompt_column"])])
def test_columns_that_both_files_have_are_asked_for_once(inspect, tmp_path, header, asked):
    (tmp_path / "test.csv").write_text(f"{header}\na,b\n")
    report = inspect([{"x": "c", "y": "d"}], {"data.eval_source": str(tmp_path / "test.csv")})
    errors = [problem.key for problem in report.problems if problem.level == "error"]
    assert errors == ["data.prompt_column", *asked]


def test_an_evaluation_file_with_usual_names_needs_no_option(inspect, tmp_path):
    (tmp_path / "test.csv").write_text("question,answer\na,b\n")
    changes = {
        "data.prompt_column": "x",
        "data.response_column": "y",
        "data.eval_source": str(tmp_path / "test.csv"),
    }
    report = inspect([{"x": "c", "y": "d"}], changes)
    assert report.selection.evaluation_rows == [
        {"messages": EXCHANGE}
    ] and "inherited_column_absent" in codes(report)
    assert "no_such_column" in codes(
        inspect([{"x": "c", "y": "d"}], changes | {"data.eval_prompt_column": "x"}), "error"
    )


def test_an_evaluation_file_has_its_own_encoding_separator_and_template(inspect, tmp_path):
    (tmp_path / "train.csv").write_bytes("x~answer\nДа~Нет\n".encode("koi8-r"))
    (tmp_path / "test.csv").write_bytes("y!answer\nКто!Я\n".encode("cp866"))
    changes = {"data.source": str(tmp_path / "train.csv"), "data.eval_source": str(tmp_path / "test.csv")}
    changes |= {"data.encoding": "koi8-r", "data.delimiter": "~", "data.prompt_template": "{x}?"}
    changes |= {
        "data.eval_encoding": "cp866",
        "data.eval_delimiter": "!",
        "data.eval_prompt_template": "{y}?",
    }
    selection = inspect([], changes).selection
    assert json.dumps([*selection.rows, *selection.evaluation_rows]) == json.dumps(
        [{"messages": chat("user: Да?", "assistant: Нет")}, {"messages": chat("user: Кто?", "assistant: Я")}]
    )
