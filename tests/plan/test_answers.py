"""What the form says of labels, of the automatic rate and length, and of a file to answer."""

import json

import openpyxl
import pytest

from notebook_builder import Recipe, check
from notebook_builder.cli import main
from notebook_builder.recipe.goals import method_of, with_goal
from notebook_builder.recipe.presets import PRESETS
from tests.support.samples import chat, preferences, recipe_of, sorted_things, write_rows

RATE = "optimizer.learning_rate"


@pytest.fixture
def plan(tmp_path):
    def make(rows, changes=(), new=None):
        usual = {"data.source": write_rows(tmp_path / "rows.jsonl", rows), RATE: "auto"}
        if new is not None:
            (tmp_path / "new.csv").write_text(new, encoding="utf-8")
            usual["predict.source"] = str(tmp_path / "new.csv")
        return check(recipe_of(usual, dict(changes)))

    return make


def intents(labels, each):
    return [{"prompt": f"Message {n}", "response": f"intent_{n % labels}"} for n in range(labels * each)]


def said(plan, key):
    return " ".join(problem.message for problem in plan.problems if problem.key == key)


def test_rare_labels_get_several_passes_and_long_chats_one(plan):
    few, many = plan(intents(77, 10)), plan(intents(3, 3000))
    assert (few.value("training.num_train_epochs"), many.value("training.num_train_epochs")) == (5, 1)
    assert few.steps > 400
    chats = plan([chat(f"Tell {n}", f"{n} words. " * 80) for n in range(500)])
    assert chats.value("training.num_train_epochs") == 1
    assert chats.value(RATE) < few.value(RATE)


def test_the_rate_follows_the_width_the_alpha_and_the_length(plan):
    def rate(**changes):
        return plan(intents(8, 30), {key.replace("__", "."): value for key, value in changes.items()}).value(
            RATE
        )

    assert rate(model__id="HuggingFaceTB/SmolLM2-135M-Instruct") > 3 * rate()
    assert rate(lora__lora_alpha=128) == pytest.approx(rate() / 2, rel=0.1)
    assert rate(lora__r=64) == rate()
    assert rate(training__max_steps=20) > rate() > rate(training__max_steps=2000)
    assert "labels" in plan(intents(8, 30)).choices[RATE].reason


def test_stored_recipes_keep_their_rate_and_fresh_ones_choose(tmp_path, capsys):
    assert Recipe().optimizer.learning_rate == Recipe.loads("version: 1").optimizer.learning_rate == 2e-4
    assert {with_goal(goal, {})[RATE] for goal in PRESETS if method_of(goal) == "sft"} == {"auto"}
    assert check(recipe_of({"method": "dpo", RATE: "auto"})).value(RATE) == 3e-5
    main(
        [
            "check",
            "--json",
            f"{RATE}=auto",
            f"data.source={write_rows(tmp_path / 'rows.jsonl', intents(3, 20))}",
        ]
    )
    report = json.loads(capsys.readouterr().out)
    assert "labels" in report["choices"][RATE]["reason"]
    assert report["data"]["labels"] == {"intent_0": 20, "intent_1": 20, "intent_2": 20}


def test_a_rate_that_was_left_out_is_called_low_for_a_small_model(plan):
    small = plan(intents(8, 30), {RATE: 2e-4, "model.id": "HuggingFaceTB/SmolLM2-135M-Instruct"})
    [problem] = [problem for problem in small.problems if problem.key == RATE]
    assert problem.fixes[0].changes == {RATE: "auto"}
    assert not said(plan(intents(8, 30), {RATE: 2e-4}), RATE)


def test_the_user_can_overrule_the_kind(plan):
    assert plan(intents(3, 20), {"data.answer_kind": "short_text"}).workload.answers.kind == "short_text"


def test_doubtful_labels_are_named(plan, tmp_path):
    rows = sorted_things(80) + [{"prompt": f"Yew {n}", "response": "shrub"} for n in range(2)]
    test = write_rows(tmp_path / "test.jsonl", [{"prompt": "A cod", "response": "fish"}])
    found = plan(rows, {"data.eval_source": test, "output.merge": True})
    assert "'shrub' (2)" in said(found, "data.source")
    assert "'fish'" in said(found, "data.eval_source")
    assert "export_writes_freely" in [problem.code for problem in found.problems]
    assert "label" not in said(plan(sorted_things(80)), "data.source")


def test_trying_rates_is_part_of_the_estimate(plan):
    fixed = {"training.max_steps": 200}  # So there is no last pass.
    plain, trying = (
        plan(intents(8, 30), fixed | {"optimizer.try_learning_rates": on}) for on in (False, True)
    )
    assert trying.minutes[1] == pytest.approx(plain.minutes[1] * (1 + 90 / plain.steps))
    assert "90 steps" in said(trying, "optimizer.try_learning_rates")


def test_new_rows_are_asked_through_the_training_template(plan):
    rows = [{"title": f"T{n}", "body": "B", "team": f"team {n % 2}"} for n in range(20)]
    columns = {"data.prompt_template": "{title}: {body}", "data.response_column": "team"}
    [row] = plan(rows, columns, "Body;id;title\nLate;007;Parcel\n").data.selection.new_rows
    assert row["messages"] == [{"role": "user", "content": "Parcel: Late"}]
    assert row["cells"] == {"Body": "Late", "id": "007", "title": "Parcel"}
    [refusal] = plan(rows, columns, "title,text\nParcel,Late\n").errors
    assert refusal.key == "predict.source"
    assert "lacks 'body'" in refusal.message


def test_after_training_on_chats_a_column_of_prompts_is_answered(plan):
    chats = [chat(f"Hi {n}", f"Hello {n}") for n in range(20)]
    [row] = plan(chats, new="id,prompt\n1,Hi there\n").data.selection.new_rows
    assert row["messages"] == [{"role": "user", "content": "Hi there"}]
    assert "do not give the prompt" in said(plan(chats, new="left,right\n1,2\n"), "predict.source")


def test_a_file_that_cannot_be_answered_is_refused(plan):
    assert "no such file" in said(plan(intents(3, 20), {"predict.source": "gone.csv"}), "predict.source")
    assert "no rows" in said(plan(intents(3, 20), new="prompt,id\n"), "predict.source")
    assert "plain text" in said(plan([{"text": "Once."}] * 20, new="prompt,id\nHi,1\n"), "predict.source")


def test_a_blank_line_and_a_repeated_header_keep_their_places(plan):
    text = "\nprompt,id\n\nFirst,1\n,\nprompt,id\nLast,2\n\n"
    rows = plan(intents(3, 20), new=text).data.selection.new_rows
    assert [row["cells"].get("id") for row in rows] == ["", "1", "", "id", "2"]
    assert [bool(row["note"]) for row in rows] == [True, False, True, True, False]


def test_a_path_into_a_column_is_followed_in_the_rows_to_answer_too(plan):
    rows = [{"mail": {"body": row["prompt"]}, "team": row["response"]} for row in intents(3, 20)]
    columns = {"data.prompt_column": "mail.body", "data.response_column": "team"}
    [row] = plan(rows, columns, 'id,mail\n1,"{""body"": ""Late""}"\n').data.selection.new_rows
    assert row["messages"] == [{"role": "user", "content": "Late"}]
    assert list(row["cells"]) == ["id", "mail"]


def test_the_file_to_answer_is_read_by_its_own_options(plan, tmp_path):
    (tmp_path / "new.csv").write_bytes("Exported today\nid|prompt\n1|Привет, мир\n".encode("koi8-r"))
    book = openpyxl.Workbook()
    for name, prompt in {"Old": "Hello", "New": "Привет, мир"}.items():
        sheet = book.create_sheet(name)
        sheet.append(["id", "prompt"])
        sheet.append([1, prompt])
    book.save(tmp_path / "new.xlsx")
    for name, how in {
        "new.csv": {"predict.encoding": "koi8-r", "predict.delimiter": "|", "predict.header_row": 2},
        "new.xlsx": {"predict.sheet": "New"},
    }.items():
        [row] = plan(intents(3, 20), {"predict.source": str(tmp_path / name), **how}).data.selection.new_rows
        assert row["cells"] == {"id": "1", "prompt": "Привет, мир"}


def test_pairs_that_are_called_labels_get_the_message_on_their_shape(tmp_path):
    source = write_rows(tmp_path / "pairs.jsonl", preferences(30))
    plan = check(recipe_of({"data.source": source, "data.answer_kind": "labels"}))
    assert [problem.key for problem in plan.errors] == ["data.format"]
