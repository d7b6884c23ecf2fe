"""What is chosen or mended unasked, because the rows leave one right answer."""

import csv
import io
import json
import zipfile

import pytest
from PIL import Image

from lora_kit.io.overlap import find_overlap, without_overlap
from lora_kit.io.rows import balance_labels
from notebook_builder import Recipe, build, check
from notebook_builder.recipe.inputs import ENCODER, PAIR_ENCODER
from notebook_builder.recipe.media import VISION_MODEL
from notebook_builder.recipe.presets import PRESETS
from tests.support.samples import chat, pairs, recipe_of, sorted_things, write_rows
from tests.support.tiny_models import make_tiny_tokenizer

pytestmark = pytest.mark.usefixtures("offline")
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@pytest.fixture
def plan_of(tmp_path):
    def make(rows, changes=(), measured=None):
        files = {"data.source": write_rows(tmp_path / "rows.jsonl", rows)}
        if measured:
            files["data.eval_source"] = write_rows(tmp_path / "measured.jsonl", measured)
        return check(Recipe.loads("{}", files | dict(changes)))

    return make


def answers(rows):
    return [row["messages"][-1]["content"] for row in rows]


def test_evaluation_rows_are_counted_out_of_training(plan_of):
    rows = pairs(40)
    reworded = {"prompt": rows[7]["prompt"].upper() + " ", "response": "mauve"}
    plan = plan_of(rows, measured=[*rows[:3], reworded, {"prompt": "New?", "response": "red"}])
    assert plan.data.selection.training_count == 36
    assert any("4 rows" in str(problem) and "1, 2, 3 and 8" in str(problem) for problem in plan.problems)
    assert "none is left to train on" in str(plan_of(rows, measured=rows).errors[0])


def asking(text):
    return [{"role": "user", "content": text}]


def with_picture(key, name):
    turn = {"role": "user", "content": "What?", "media": [{"key": key, "name": name}]}
    return {"messages": [turn, {"role": "assistant", "content": "cat"}]}


@pytest.mark.parametrize(
    ("make", "twin"),
    [
        (lambda n: {"text": f"Note {n}"}, {"text": "note  3"}),
        (lambda n: chat(f"Q{n}", "A", "More", f"B{n}"), chat("Q3", "A")),
        (lambda n: chat(f"Q{n}", "A", system="Be brief."), chat("Q3", "A")),
        (lambda n: chat("Write a poem", f"Poem {n}"), chat("Write a poem", "Poem 3")),
        (lambda n: {"prompt": asking(f"Q{n}"), "answer": "1"}, {"prompt": asking("Q3"), "answer": "2"}),
        (
            lambda n: {"prompt": asking(f"Q{n}"), "chosen": asking("a"), "rejected": asking("b")},
            {"prompt": asking("Q3"), "completion": asking("c"), "label": True},
        ),
        (lambda n: with_picture(f"k{n}", f"{n}.png"), with_picture("k3", "renamed.png")),
    ],
)
def test_only_the_twin_of_an_evaluation_row_leaves_training(make, twin):
    rows = [make(n) for n in range(20)]
    assert find_overlap(rows, [twin]) == {3}
    with pytest.raises(RuntimeError, match="Every training row"):
        without_overlap(rows, rows)


@pytest.mark.parametrize("method", ["sft", "classify"])
def test_spellings_of_a_label_become_the_commonest(plan_of, method):
    rows = sorted_things(40)
    for row, odd in zip(rows, ("Fruit", "TREE", "b ird", "Tool", "FRUIT", "Tree"), strict=False):
        row["response"] = odd
    plan = plan_of(rows, {"method": method}, [{"prompt": "a fig", "response": "fRuit"}])
    assert plan.workload.labels == dict.fromkeys(("fruit", "tree", "bird", "tool"), 10)
    assert answers(plan.data.selection.evaluation_rows) == ["fruit"]
    assert any("'TREE' as 'tree'" in problem.message for problem in plan.problems)
    kept = plan_of(rows, {"method": method, "data.merge_labels": False})
    assert answers(kept.data.selection.rows) == [row["response"] for row in rows]


def test_spellings_merge_among_several_labels_and_never_in_free_text(plan_of):
    cells = ["red; big", "red", "big; round", "round"] * 8 + ["Red;BIG", '["Round", "red"]']
    rows = [{"prompt": f"It is {n}", "response": cell} for n, cell in enumerate(cells)]
    assert plan_of(rows, {"method": "classify"}).workload.labels == {"red": 18, "big": 17, "round": 17}
    texts = ["Polish", "polish", *(f"word {n}" for n in range(30))]
    rows = [{"prompt": f"Say {n}", "response": text} for n, text in enumerate(texts)]
    assert answers(plan_of(rows).data.selection.rows) == texts


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("Where is my parcel {}?", ENCODER),
        ("Die Rechnung {} enthält Fehler", MULTILINGUAL),
        ("Waar is mijn pakket {}?", MULTILINGUAL),
        ("我的包裹{}在哪里", MULTILINGUAL),
    ],
)
def test_the_encoder_suits_the_language_unless_one_is_named(plan_of, text, model):
    rows = [{"text": text.format(n), "label": "ab"[n % 2]} for n in range(30)]
    plan = plan_of(rows, {"goal": "classifier"})
    assert plan.model.id == model and plan.choices["model.id"].reason
    assert plan_of(rows, {"goal": "classifier", "model.id": ENCODER}).model.id == ENCODER


@pytest.mark.parametrize(
    ("text", "model"), [("Where is my parcel {}?", PAIR_ENCODER), ("Waar is mijn pakket {}?", MULTILINGUAL)]
)
def test_english_pairs_get_an_encoder_that_has_read_pairs(plan_of, text, model):
    rows = [{"sentence1": text.format(n), "sentence2": text.format(2 * n), "score": n / 7} for n in range(30)]
    plan = plan_of(rows, {"goal": "classifier"})
    assert plan.model.id == model and plan.model.known and not plan.errors


def test_thinking_follows_the_answers_unless_it_is_set(plan_of, tmp_path):
    model = {"model.tokenizer": str(make_tiny_tokenizer(tmp_path / "qwen3", "qwen3"))}
    rows = [chat(f"{n} + 1?", f"<think>\nOne more than {n}.\n</think>\n\n{n + 1}") for n in range(30)]

    def thinks(*arguments):
        return plan_of(*arguments).data.encoder.template_kwargs["enable_thinking"]

    assert thinks(rows, model) is True
    assert thinks(rows, model | {"model.enable_thinking": False}) is False
    assert thinks(pairs(30), model) is False


def zip_of_pictures(path, layout):
    """Twenty pictures to train on and four to test on, of which one is a copy."""
    names = {
        f"{side}/{'' if (side, layout) == ('test', 'unlabelled') else ('dark/', 'light/')[n % 2]}{n}.png": n
        for side, numbers in (("train", range(20)), ("test", (19, 20, 21, 22)))
        for n in numbers
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, n in names.items():
            Image.new("RGB", (32, 32), (n, 200 * (n % 2), 0)).save(picture := io.BytesIO(), "PNG")
            archive.writestr(name, picture.getvalue())
        if layout == "one table":
            lines = [f"{name},{name.split('/')[1]}" for name in names]
            archive.writestr("metadata.csv", "\n".join(["file_name,answer", *lines]))
    return str(path)


@pytest.mark.parametrize("layout", ["folders", "one table"])
def test_a_zips_test_folder_is_measured_on_and_survives_reopening(tmp_path, layout):
    recipe = recipe_of({"model.id": VISION_MODEL, "data.source": zip_of_pictures(tmp_path / "a.zip", layout)})
    selection = check(recipe).data.selection
    names = [row["messages"][0]["media"][0]["name"] for row in selection.evaluation_rows]
    assert [name.split("/")[0] for name in names] == ["test"] * 4
    assert selection.training_count == 19
    (tmp_path / "rows.json.gz").write_bytes(selection.packed.content)
    again = check(recipe.override({"data.source": str(tmp_path / "rows.json.gz")})).data.selection
    assert (again.rows, again.evaluation_rows) == (selection.rows, selection.evaluation_rows)


def test_a_test_folder_without_answers_leaves_rows_to_be_held_out(tmp_path):
    plan = check(
        recipe_of(
            {"model.id": VISION_MODEL, "data.source": zip_of_pictures(tmp_path / "a.zip", "unlabelled")}
        )
    )
    assert not plan.errors and (plan.data.selection.count, plan.data.selection.held_out) == (20, 2)


def zip_of_documents(path):
    with zipfile.ZipFile(path, "w") as archive:
        for n, side in enumerate(["test"] * 3 + ["train"] * 7):
            archive.writestr(f"{side}/{n}.md", f"# Pump {n}\n\nPump {n} needs oil every {n + 2} weeks.\n")
    return str(path)


def test_the_test_folder_of_documents_is_measured_on_and_survives_reopening(tmp_path):
    recipe = recipe_of({"data.source": zip_of_documents(tmp_path / "manuals.zip")})
    selection = check(recipe).data.selection
    assert [row["document"] for row in selection.evaluation_rows] == [f"test/{n}.md" for n in range(3)]
    assert selection.training_count == 7
    (tmp_path / "rows.json.gz").write_bytes(selection.packed.content)
    again = check(recipe.override({"data.source": str(tmp_path / "rows.json.gz")})).data.selection
    assert (again.rows, again.evaluation_rows) == (selection.rows, selection.evaluation_rows)


def table(path, columns):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for n in range(30):
            cells = {"text": f"Book a table for {n}", "slots": json.dumps({"people": n}), "id": n}
            writer.writerow([cells.get(column, f"{column} {n}") for column in columns])
    return str(path)


@pytest.mark.parametrize("goal", ["chat", "extraction", "tools"])
def test_a_goal_that_needs_answers_finds_them_or_asks(tmp_path, goal):
    def plan(*columns, **more):
        source = table(tmp_path / f"{'-'.join(columns)}.csv", columns)
        return check(Recipe(goal=goal, data={"source": source, **more}))

    for columns in (("text", "slots"), ("id", "text", "channel", "slots")):
        found = plan(*columns).data.selection
        assert found.rows[1] == chat("Book a table for 1", '{"people": 1}')
    [asked] = plan("text", "short", "formal").errors
    assert [fix.changes.get("data.response_column") for fix in asked.fixes] == ["short", "formal", None]
    assert plan("id", "text").errors and not plan("id", "text", format="text").errors


def test_documents_under_a_goal_that_needs_answers_ask_what_to_learn():
    values = {"goal": "extraction", "data.source": "sample-manual.md"}
    [asked] = check(Recipe.loads("{}", values)).errors
    built = [build(Recipe.loads("{}", values | dict(fix.changes))).plan for fix in asked.fixes]
    assert [plan.data.selection.train.shape for plan in built] == ["passages", "text"]


def test_only_the_chat_goal_and_the_default_quantize_a_model_that_fits():
    small = {"model.id": "Qwen/Qwen2.5-0.5B-Instruct"}
    goals = [goal for goal in (*PRESETS, "none") if goal not in ("images", "speech")]
    modes = {
        goal: check(Recipe.loads("{}", {"goal": goal} | small)).value("quantization.mode") for goal in goals
    }
    assert {goal for goal, mode in modes.items() if mode != "none"} == {"chat", "none"}


def test_the_rarer_kind_of_answer_weighs_as_much_as_the_other():
    assert balance_labels([{"label": n < 5} for n in range(25)]) == {"desirable_weight": 4}
    assert balance_labels([{"label": n < 10} for n in range(25)]) == {}
