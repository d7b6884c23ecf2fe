"""What the form reads, chooses and says for a classifier with a head."""

import csv

import pytest

from lora_kit.io.answer_kinds import last_answer
from lora_kit.tokens.classifying import texts_to_classify
from notebook_builder import Recipe, check
from tests.support.samples import things, write_rows
from tests.support.tiny_encoders import make_tiny_encoder

pytestmark = pytest.mark.usefixtures("offline")

ONE, SEVERAL, NUMBER = "single_label_classification", "multi_label_classification", "regression"


@pytest.fixture
def plan(tmp_path):
    def make(rows, changes=(), name="rows.csv"):
        return check(Recipe(method="classify").override({"data.source": save(rows, name), **dict(changes)}))

    def save(rows, name):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return str(tmp_path / name)

    make.save = save
    return make


def labelled(values, count=60):
    return [{"text": f"Text {n}", "label": values[n % len(values)]} for n in range(count)]


def said(plan, level):
    return " ".join(problem.message for problem in plan.problems if problem.level == level)


@pytest.mark.parametrize(
    ("values", "problem_type", "labels"),
    [
        (["yes", " no "], ONE, {"yes", "no"}),
        (['["a"]', '["b"]'], ONE, {"a", "b"}),
        (["[bug]", "[idea]"], ONE, {"[bug]", "[idea]"}),
        (["0", "1"], ONE, {"0", "1"}),
        (["1", "2", "3", "4", "5"], ONE, set("12345")),
        (["Bills, taxes", "Cards", "Loans"], ONE, {"Bills, taxes", "Cards", "Loans"}),
        (["a;b", "b", "c; a"], SEVERAL, set("abc")),
        (["a|b", "b", "a"], SEVERAL, set("ab")),
        (["a, b", "b,c", "c", "a"], SEVERAL, set("abc")),
        (['["a", "b"]', "[]", '["c; d"]'], SEVERAL, {"a", "b", "c; d"}),
        (["['a', 'b']", "['a' 'c']", "[b, c]"], SEVERAL, set("abc")),
        (["0.5", "1.25", "3"], NUMBER, set()),
        ([f"${1000 + 37 * n:,}" for n in range(60)], NUMBER, set()),
    ],
)
def test_the_problem_type_is_told_from_the_rows(plan, values, problem_type, labels):
    made = plan(labelled(values))
    assert (made.errors, made.workload.head.problem_type, {*made.workload.labels}) == (
        [],
        problem_type,
        labels,
    )


def test_a_separator_of_the_users_own_parts_the_labels(plan):
    made = plan(labelled(["a / b", "b", "c, d"]), {"classify.label_separator": "/"})
    assert made.workload.labels == {"b": 40, "a": 20, "c, d": 20}


def test_commas_between_digits_are_not_guessed_at(plan):
    rows = labelled(["3,5", "4", "2,25"])
    [error] = plan(rows).errors
    assert error.code == "bad_targets" and "'label'" in error.message
    numbers, several = (plan(rows, fix.changes).workload.head.targets for fix in error.fixes)
    assert numbers.mean == pytest.approx(3.25) and several.labels == ["2", "25", "3", "4", "5"]


@pytest.mark.parametrize("named", ["", "is toxic, spam"])
def test_columns_of_0_and_1_are_several_labels(plan, named):
    rows = [{"text": f"Text {n}", "is toxic": n % 2, "spam": int(n % 3 == 0)} for n in range(30)]
    made = plan(rows, {"data.response_column": named})
    assert made.workload.labels == {"is toxic": 15, "spam": 10} and made.data.selection.count == 30


def test_a_pair_a_template_and_their_rows_to_answer(plan):
    rows = [{"a b": f"Q {n}", "c": f"R {n}", "label": "xy"[n % 2]} for n in range(30)]
    files = {"predict.source": plan.save([{"c": "two", "a b": "one"}], "new.csv")}
    files["data.eval_source"] = plan.save(rows[:4], "test.csv")
    pair = plan(rows, {"data.prompt_column": "a b, c", **files}).data.selection
    assert texts_to_classify(pair.rows[0]) == texts_to_classify(pair.evaluation_rows[0]) == ["Q 0", "R 0"]
    assert [turn["content"] for turn in pair.new_rows[0]["messages"]] == ["one", "two"]
    joined = plan(rows, {"data.prompt_template": "{c} / {a b}", **files}).data.selection
    assert texts_to_classify(joined.rows[0]) == ["R 0 / Q 0"]
    assert joined.new_rows[0]["messages"][0]["content"] == "two / one"


@pytest.mark.parametrize(
    ("values", "level", "words"),
    [
        (list(range(100, 160)), "error", ["count up as row numbers", "lines 2, 3"]),
        (["0.5", "1.5", "2.5", "3.5", "high", "low"], "warning", ["20 rows with text among the numbers"]),
        (["spam"], "error", ["only the label 'spam'", "lines 2, 3"]),
        ([f"ticket {n}" for n in range(60)], "error", ["60 different values in 60 rows", "lines 2, 3"]),
        ([*(str(n / 7) for n in range(29)), "n/a"], "warning", ["text among the numbers", "lines 31 and 61"]),
        ([*"12345" * 4, "five"], "warning", ["text among the numbers", "'five'", "lines 22 and 43"]),
    ],
)
def test_bad_labels_are_named_with_their_column_and_rows(plan, values, level, words):
    message = said(plan(labelled(values)), level)
    assert all(part in message for part in ["column 'label'", *words]), message


def test_empty_labels_are_counted_and_unseen_ones_reported(plan):
    made = plan(
        labelled(["a", "b", " "]), {"data.eval_source": plan.save(labelled(["a", "z"], 4), "test.csv")}
    )
    assert made.to_dict()["data"]["dropped"] == 20 and "the label is empty" in said(made, "warning")
    assert "always be missed: 'z'" in said(made, "warning")
    assert list(map(last_answer, made.data.selection.evaluation_rows)) == ["a", "z", "a", "z"]


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"output.ollama": True}, "output.ollama"),
        ({"model.padding_side": "left"}, "model.padding_side"),
        ({"model.pad_token": "eos"}, "model.pad_token"),
        ({"training.max_length": 600}, "training.max_length"),
        (
            {"method": "sft", "model.id": "distilbert/distilbert-base-uncased", "data.format": "columns"},
            "method",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_a_fix(plan, changes, key):
    rows, changes = labelled(["a", "b"]), {"data.response_column": "label", **changes}
    [error] = plan(rows, changes).errors
    assert error.key == key and not plan(rows, {**changes, **error.fixes[0].changes}).errors


def test_quantization_suits_the_model(plan):
    rows = labelled(["a", "b"])
    assert plan(rows).value("quantization.mode") == "none"
    assert plan(rows, {"model.id": "Qwen/Qwen3-8B"}).value("quantization.mode") == "4bit"


def test_an_english_encoder_that_was_named_for_other_scripts_gets_a_warning(plan):
    rows = [row | {"text": f"Привет {n}"} for n, row in enumerate(labelled(["a", "b"]))]
    named = plan(rows, {"model.id": "sentence-transformers/all-MiniLM-L6-v2"})
    [warning] = [problem for problem in named.problems if problem.level == "warning"]
    assert not said(plan(rows, warning.fixes[0].changes), "warning")


def test_labels_under_sft_are_offered_a_head(tmp_path):
    source = write_rows(tmp_path / "rows.jsonl", things(60))
    recipe = Recipe(data={"source": source, "prompt_column": "text", "response_column": "colour"})
    [offer] = [problem for problem in check(recipe).problems if problem.key == "method"]
    taken = check(recipe.override(offer.fixes[0].changes))
    assert offer.code == "labels_suit_classify"
    assert (taken.task.name, taken.errors, len(taken.workload.labels)) == ("classify_encoder", [], 3)
    [advice] = [
        each for each in check(recipe.override(["output.ollama=true"])).problems if each.key == "method"
    ]
    assert advice.code == "labels_need_sft" and not advice.fixes


@pytest.mark.model
@pytest.mark.parametrize(
    "texts", [["red box " * 9], ["red " * 3, "blue ball " * 9], ["red " * 9, "blue " * 9]]
)
def test_the_preview_cuts_what_the_tokenizer_does(plan, tmp_path, texts):
    from transformers import AutoTokenizer

    folder, columns = make_tiny_encoder(tmp_path / "bert", "bert"), ["one", "two"][: len(texts)]
    rows = [dict(zip(columns, texts, strict=True)) | {"label": label} for label in "abab"]
    made = plan(
        rows, {"model.id": str(folder), "data.prompt_column": ",".join(columns), "training.max_length": 16}
    )
    *shown, label = made.data.preview(0, 16)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    assert tokenizer(*(parts[0][1] for parts in shown)) == tokenizer(*texts, truncation=True, max_length=16)
    assert label == [("trained", "a")] and "Only the first 16 tokens" in said(made, "warning")


@pytest.mark.model
@pytest.mark.parametrize("kind", ["bert", "modernbert", "distilbert"])
def test_an_encoders_activations_are_estimated_as_torch_keeps_them(tmp_path, kind):
    """Without dropout, since a CPU has no fused attention with it."""
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForSequenceClassification

    folder = make_tiny_encoder(tmp_path / kind, kind)
    rows = [{"text": "red " * 62, "label": "ab"[n % 2]} for n in range(40)]
    changes = {"model.id": str(folder), "data.source": write_rows(tmp_path / "rows.jsonl", rows)}
    changes |= {"hardware.gpu": "cpu", "training.per_device_train_batch_size": 16}
    made = check(Recipe(method="classify").override(changes))
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    model = get_peft_model(model, LoraConfig(r=16, target_modules="all-linear", task_type="SEQ_CLS")).eval()
    weights, kept = {weight.data_ptr() for weight in model.parameters()}, {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        output = model(torch.full((16, 64), 5))
    measured = sum(size for address, size in kept.items() if address not in weights)
    estimated = made.task.cost.peaks(made.model.architecture, made.decision.run).kept
    assert output.logits.requires_grad and 0.95 * measured < estimated < 1.35 * measured


def test_only_a_sentence_embedding_model_gets_the_halved_rate():
    def rate(model):
        recipe = Recipe().override(
            {"method": "classify", "model.id": model, "optimizer.learning_rate": "auto"}
        )
        return check(recipe).value("optimizer.learning_rate")

    assert rate("auto") == rate("sentence-transformers/all-MiniLM-L6-v2") == 7.1e-4
    assert rate("distilbert/distilbert-base-uncased") > 1e-3
