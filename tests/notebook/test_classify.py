"""Classifiers with a head, executed on tiny models."""

import csv
import json
import math
import os
import random
import re
import subprocess
import sys
import zipfile
from functools import cache

import pytest
from sklearn.metrics import accuracy_score, f1_score, mean_absolute_error
from sklearn.preprocessing import MultiLabelBinarizer

from notebook_builder import build, check
from notebook_builder.api import build_script
from tests.support.kernel import CellError
from tests.support.samples import things, write_rows
from tests.support.tiny_encoders import make_tiny_encoder

pytestmark = pytest.mark.model

ASK_PIPELINE = """
import json, sys
from transformers import pipeline
classify = pipeline("text-classification", model=sys.argv[1])
scores = classify(json.loads(sys.argv[2]), top_k=None, truncation=True)
print(json.dumps(scores))
"""


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return cache(
        lambda kind, pooling=None: str(make_tiny_encoder(tmp_path_factory.mktemp("m"), kind, pooling))
    )


@pytest.fixture
def classifier(short_run, encoder):
    def make(column="colour", changes=(), rows=None):
        usual = {"method": "classify", "model.id": encoder("bert", "mean"), "data.response_column": column}
        usual |= {"training.max_steps": 60, "training.per_device_train_batch_size": 16, "output.merge": True}
        usual |= {"optimizer.learning_rate": 0.004, "training.eval_steps": 20}
        return short_run(usual | dict(changes), rows=rows or things(200))

    return make


@pytest.fixture
def run(kernel, tmp_path):
    return lambda recipe, **more: kernel.run_all(build(recipe).save(tmp_path / "notebook.ipynb")[0], **more)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def ask_pipeline(tmp_path, texts, kernel=None):
    """The merged model's scores, from a fresh process unless a kernel is given."""
    arguments = [str(tmp_path / "out/merged"), json.dumps(texts)]
    if kernel:
        kernel.execute(ASK_PIPELINE.replace("sys.argv", repr(["", *arguments])))
        return kernel.value("scores")
    done = subprocess.run([sys.executable, "-c", ASK_PIPELINE, *arguments], capture_output=True, check=True)
    return json.loads(done.stdout)


def assert_same_labels(predictions, scores):
    assert [row["answer"] for row in predictions] == [each[0]["label"] for each in scores]
    sure = [float(row["confidence"]) for row in predictions]
    assert [each[0]["score"] for each in scores] == pytest.approx(sure, abs=3e-3)


def test_one_label_is_learned_resumed_calibrated_and_merged(
    classifier, run, kernel, report, assert_same_at_home, tmp_path
):
    new = [{"id": 1, "text": "a red box"}, {"id": 2, "text": " "}, {"id": 3, "text": "blue " * 100}]
    changes = {"training.time_limit_minutes": 60, "predict.source": write_rows(tmp_path / "new.jsonl", new)}
    changes["output.merge"] = "auto"
    recipe = classifier("colour", changes)
    kernel.load(build(recipe).save(tmp_path / "notebook.ipynb")[0])
    kernel.edit("settings", "TIME_LIMIT_MINUTES = 60.0", "TIME_LIMIT_MINUTES = 1e-6")
    assert "time budget ended at step 1" in kernel.run_all(until="train")
    shown = run(recipe)
    result, predictions = report(), read_csv(tmp_path / "out/predictions.csv")
    assert (result["resumed_from_step"], result["steps"], result["after"]["accuracy"]) == (1, 60, 1)
    assert f"trainable params: {check(recipe).trainable_parameters:,} " in shown
    assert result["baselines"].keys() == {"commonest", "tfidf", "probe"}
    assert result["baselines"]["commonest"]["accuracy"] < 0.5
    assert 0.9 < result["after"]["confidence"] < 0.99  # Twenty right rows do not justify certainty.
    assert_same_labels(predictions, ask_pipeline(tmp_path, [row["prompt"] for row in predictions]))

    answers = read_csv(tmp_path / "out/answers.csv")
    assert [(row["id"], row["answer"]) for row in answers[:2]] == [("1", "red"), ("2", "")]
    assert "empty" in answers[1]["note"] and "Only 66 of its 102 tokens" in answers[2]["note"]
    assert kernel.value("answer(['3 is a small green box', '4 is a large red ball'])") == ["green", "red"]

    assert_same_at_home(["A text", "a blue ball"], tmp_path / "new.jsonl")
    assert "merged/model.safetensors" in zipfile.ZipFile(tmp_path / "out/results.zip").namelist()

    assert "finished already" in run(recipe)  # The head is not calibrated a second time.
    assert read_csv(tmp_path / "out/predictions.csv") == predictions


def test_several_labels_beat_the_commonest_set(classifier, run, kernel, report, tmp_path):
    rows = [row | {"tags": "|".join(row["tags"])} for row in things(200)]
    run(classifier("tags", {"training.max_steps": 100, "classify.class_weights": True}, rows))
    result, predictions = report(), read_csv(tmp_path / "out/predictions.csv")
    assert result["after"]["micro_f1"] > 0.75 > 0.5 > result["baselines"]["commonest"]["micro_f1"]
    expected, answers = ([row[side].split("; ") for row in predictions] for side in ("expected", "answer"))
    tables = list(map(MultiLabelBinarizer().fit(expected + answers).transform, (expected, answers)))
    for average in ("micro", "macro"):
        assert result["after"][f"{average}_f1"] == pytest.approx(f1_score(*tables, average=average))
    scores = ask_pipeline(tmp_path, [row["prompt"] for row in predictions])
    chosen = [[each for each in row if each["score"] > 0.5] or row[:1] for row in scores]
    assert [sorted(each["label"] for each in row) for row in chosen] == answers

    head = tmp_path / "out/adapter/head.json"
    saved = json.loads(head.read_text())
    assert saved.pop("at_least_one")
    reject_all = "kit.train.heads.last_layer(model).bias.data -= 100"
    kernel.execute(reject_all)
    assert kernel.value("answer('a red box')")
    head.write_text(json.dumps(saved))  # As earlier releases wrote it.
    kernel.use()
    kernel.execute(reject_all)
    assert kernel.value("answer('a red box')") == ""


@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_numbers_beat_the_median_in_their_own_unit(classifier, run, kernel, report, tmp_path, precision):
    """The prices are beyond what float16 holds."""
    rows = things(200)
    rows[7]["price"] = "ask us"
    shown = run(classifier("price", {"training.mixed_precision": precision}, rows))
    result, predictions = report(), read_csv(tmp_path / "out/predictions.csv")
    assert "the value is not a number" in shown
    assert result["after"]["mean_error"] < 0.6 * result["baselines"]["median"]["mean_error"]
    assert result["after"]["correlation"] > 0.9 and result["before"]["loss"] < 2
    assert result["history"][-1]["eval_loss"] == pytest.approx(result["after"]["loss"], rel=0.02)
    expected, answers = ([float(row[side]) for row in predictions] for side in ("expected", "answer"))
    assert result["after"]["mean_error"] == pytest.approx(mean_absolute_error(expected, answers))
    texts = [row["prompt"] for row in predictions]
    scores = ask_pipeline(tmp_path, texts, kernel if precision == "fp16" else None)
    assert [each[0]["score"] for each in scores] == pytest.approx(answers, rel=1e-3)
    assert kernel.value(f"float(answer({texts[0]!r}))") == pytest.approx(answers[0], rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "pooling", "mode"),
    [
        ("bert", None, "4bit"),
        ("bert", "cls", "none"),
        ("roberta", None, "8bit"),
        ("xlm-roberta", "mean", "4bit"),
        ("distilbert", "mean", "4bit"),
        ("mpnet", "mean", "none"),
        ("deberta-v2", None, "none"),
        ("modernbert", "mean", "4bit"),
        ("electra", None, "none"),
        ("qwen3", None, "4bit"),
    ],
)
def test_each_family_trains_and_its_merged_model_agrees(
    classifier, run, kernel, encoder, tiny, report, tmp_path, kind, pooling, mode
):
    model = tiny(kind) if kind == "qwen3" else encoder(kind, pooling)
    recipe = classifier("colour", {"model.id": model, "quantization.mode": mode, "training.max_steps": 40})
    shown = run(recipe)
    assert report()["after"]["accuracy"] > 0.6
    assert kind == "electra" or f"trainable params: {check(recipe).trainable_parameters:,} " in shown
    quantized = kernel.value(
        "[name for name, part in model.named_modules() if 'bitsandbytes' in str(type(part))]"
    )
    assert bool(quantized) == (mode != "none") and all(re.search(r"\.layers?\.", name) for name in quantized)
    predictions = read_csv(tmp_path / "out/predictions.csv")
    scores = ask_pipeline(tmp_path, [row["prompt"] for row in predictions], kernel)
    if mode == "8bit":  # It rounds its inputs too, which no merged weights can copy.
        assert [row["answer"] for row in predictions] == [each[0]["label"] for each in scores]
    else:
        assert_same_labels(predictions, scores)


def test_a_sentence_model_is_read_by_the_mean_of_its_tokens(classifier, run, kernel):
    run(classifier(), until="model")
    kernel.execute("""
import torch
from transformers import AutoModel
inputs = tokenizer(["a red box", "it is a very very large blue ball"], padding=True, return_tensors="pt")
hidden, real = AutoModel.from_pretrained(MODEL)(**inputs).last_hidden_state, inputs["attention_mask"].bool()
means = torch.stack([row[mask].mean(0) for row, mask in zip(hidden, real)])
read = model.base_model(**inputs).last_hidden_state[:, 0]
""")
    assert kernel.value("torch.cosine_similarity(means, read).min().item()") > 0.9999


def test_a_large_decoder_is_merged_a_tensor_at_a_time(classifier, run, kernel, tiny, tmp_path):
    run(classifier("colour", {"model.id": tiny("qwen3"), "training.max_steps": 30}), until="evaluate")
    kernel.execute("""
from lora_kit.export.merging import merge_adapter
merge_adapter(MODEL, None, run.adapter, folder / "merged")
""")
    predictions = read_csv(tmp_path / "out/predictions.csv")
    scores = ask_pipeline(tmp_path, [row["prompt"] for row in predictions], kernel)
    assert [row["answer"] for row in predictions] == [each[0]["label"] for each in scores]


def test_a_decoders_threshold_for_other_holds_at_home_and_in_a_second_run(
    classifier, run, kernel, tiny, assert_same_at_home, tmp_path
):
    rows = things(300)
    for row in rows[::15]:
        row.update(text=row["text"].replace(row["colour"], "the"), colour="other")
    recipe = classifier("colour", {"model.id": tiny("qwen3"), "output.merge": False}, rows)
    run(recipe)
    offsets = json.loads((tmp_path / "out/adapter/head.json").read_text())["offsets"]
    assert offsets[2] > 0
    predictions = read_csv(tmp_path / "out/predictions.csv")
    assert_same_at_home(["A text", "a red box"])
    assert "cannot apply the fitted threshold" in (tmp_path / "out/README.md").read_text()
    assert "finished already" in run(recipe, until="evaluate")
    assert read_csv(tmp_path / "out/predictions.csv") == predictions


def test_pairs_and_a_label_that_only_the_evaluation_data_has(
    classifier, run, kernel, report, assert_same_at_home, tmp_path
):
    rows = [
        {"premise": f"box {n}", "hypothesis": row["text"], "colour": row["colour"]}
        for n, row in enumerate(things(140))
    ]
    held_out = [*rows[120:], {"premise": "box", "hypothesis": "a pink box", "colour": "pink"}]
    changes = {"data.eval_source": write_rows(tmp_path / "test.jsonl", held_out)}
    assert "['pink']" in run(classifier("colour", changes, rows[:120]))
    result, predictions = report(), read_csv(tmp_path / "out/predictions.csv")
    expected, answers = ([row[side] for row in predictions] for side in ("expected", "answer"))
    assert result["after"]["accuracy"] == accuracy_score(expected, answers) == 20 / 21
    assert result["after"]["macro_f1"] == pytest.approx(f1_score(expected, answers, average="macro"))
    assert kernel.value("task.train_data[0]['token_type_ids'][-1]") == 1
    assert result["baselines"].keys() == {"commonest", "tfidf", "cosine", "probe"}
    assert_same_at_home([("box 1", "a red box"), ("box 2", "a blue ball")])
    pairs = [{"text": row["premise"], "text_pair": row["hypothesis"]} for row in held_out]
    assert_same_labels(predictions, ask_pipeline(tmp_path, pairs, kernel))


def test_pairs_on_a_model_that_does_not_embed_meet_another_encoders_cosine(classifier, run, kernel, encoder):
    rows = [
        {"sentence1": row["text"], "sentence2": row["text"] if n % 2 else f"it is {n}", "same": "ny"[n % 2]}
        for n, row in enumerate(things(60))
    ]
    run(classifier("same", {"model.id": encoder("bert", None)}, rows), until="measure")
    kernel.execute(f"""
from unittest.mock import patch

with patch("lora_kit.evaluate.text_probe.TEXT_ENCODER", {str(encoder("bert", None))!r}):
    before = task.measure_before(model)
""")
    assert kernel.value("before.baselines['cosine'].mean('accuracy')") > 0.8


def test_few_rows_are_cross_validated_by_models_that_never_saw_them(
    classifier, run, kernel, report, tmp_path
):
    """The labels are random, so the verdict must find no gain."""
    chance = random.Random(0)
    rows = [{"text": row["text"], "kind": chance.choice("ab")} for row in things(60)]
    changes = {"training.max_steps": -1, "training.num_train_epochs": 5, "training.eval_steps": 100}
    changes |= {"training.save_strategy": "no", "optimizer.learning_rate": 0.01}
    shown = run(classifier("kind", changes, rows))
    predictions = read_csv(tmp_path / "out/predictions.csv")
    assert sorted(row["prompt"] for row in predictions) == sorted(row["text"] for row in rows)
    assert report()["cross_validated"] and report()["verdict"]["grade"] == "unclear"
    assert "on 60 held-out rows" in shown and "cross-validation" in (tmp_path / "out/README.md").read_text()
    assert report()["before"]["loss"] == pytest.approx(math.log(2))  # Each fold starts with an empty head.
    for learned, measured in kernel.value("kit.train.cross_validation.split_folds(task)"):
        assert len(learned) + len(measured) == 60 and not any(row in learned for row in measured)
    assert "clearly worse" not in shown  # The merged model is set beside the saved adapter.

    first = report()
    with_no_more_training = "kit.train.cross_validation.measure_fold = None"
    kernel.execute(f"measure_fold = kit.train.cross_validation.measure_fold; {with_no_more_training}")
    try:
        kernel.run("train")
    finally:
        kernel.execute("kit.train.cross_validation.measure_fold = measure_fold")
    kernel.run("evaluate")
    assert report()["cross_validated"] and report()["after"] == pytest.approx(first["after"])


def test_a_head_trains_on_while_its_validation_rows_improve(classifier, run, kernel, encoder, report):
    changes = {"model.id": encoder("bert", None), "training.max_steps": -1, "training.eval_steps": 100}
    changes |= {"training.num_train_epochs": "auto", "output.merge": False}
    run(classifier("colour", changes | {"training.save_strategy": "no"}), until="measure")
    kernel.execute("task.budget['steps'] = 30")
    kernel.run("train")
    kernel.run("evaluate")
    assert report()["added_steps"] > 0 and report()["ended_by"] == "plateau"
    assert report()["after"]["accuracy"] == 1 and not report()["cross_validated"]


def test_a_private_file_is_recognised_in_the_notebook(classifier, run, report):
    rows = [
        {"text": row["text"]} | {tag: int(tag in row["tags"]) for tag in ("big", "round")}
        for row in things(200)
    ]
    shown = run(classifier("", {"data.read_in_notebook": True}, rows))
    assert "multi_label_classification" in shown and report()["after"]["micro_f1"] > 0.5


def test_a_hub_data_sets_class_names_reach_the_merged_model(classifier, run, hub, tmp_path):
    """It is sorted by its label, so the app sees only one."""
    import datasets

    names = ["red", "green", "blue"]
    rows = [{"text": row["text"], "label": names.index(row["colour"])} for row in things(400)]
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=names))
    table = datasets.Dataset.from_list(sorted(rows, key=lambda row: row["label"]), features).data.table
    hub.add_dataset("ada/colours", {"train": table})
    run(classifier("label", {"data.source": "ada/colours", "training.max_steps": 4}))
    config = json.loads((tmp_path / "out/merged/config.json").read_text())
    assert config["id2label"] == {"0": "blue", "1": "green", "2": "red"}


def test_the_least_sure_rows_hold_the_mistakes_and_the_confidence_is_honest(
    classifier, run, report, tmp_path
):
    rows = things(700)
    for row in rows[::3]:  # Nothing in these tells the colour.
        row["text"] = row["text"].replace(row["colour"], "the")
    changes = {"data.eval_source": write_rows(tmp_path / "test.jsonl", rows[200:]), "output.merge": False}
    run(classifier("colour", changes | {"training.max_steps": 150, "training.eval_steps": 50}, rows[:200]))
    after, levels = report()["after"], report()["accuracy_by_confidence"]
    assert after["confidence"] == pytest.approx(after["accuracy"], abs=0.07)
    assert after["loss"] < report()["history"][-1]["eval_loss"]  # That one is from before calibration.
    assert levels[0]["accuracy"] == after["accuracy"] < 0.85 < 0.95 < levels[-1]["accuracy"]


def test_class_weights_find_more_of_a_rare_label(classifier, run, tmp_path):
    """A quarter of the balls are the rare label's, so without weights it is hardly worth naming."""
    rare = random.Random(0).sample(range(0, 400, 5), 20)
    rows = [
        {"text": f"{'ball' if n % 5 == 0 else 'box'} {n}", "kind": "rare" if n in rare else "common"}
        for n in range(400)
    ]
    named = []
    for weights in (False, True):
        changes = {"classify.class_weights": weights, "output.merge": False, "optimizer.learning_rate": 2e-3}
        run(classifier("kind", changes, rows), until="evaluate")
        named.append(sum(row["answer"] == "rare" for row in read_csv(tmp_path / "out/predictions.csv")))
    assert named[0] < named[1]


def test_a_new_runtime_answers_and_refuses_an_adapter_of_other_labels(classifier, run, kernel):
    run(classifier("colour", {"output.merge": False}))
    expected = kernel.value("list(answer('a red box', details=True))")
    kernel.execute("%reset -f")
    kernel.run_all(until="measure")
    kernel.use()
    assert kernel.value("list(answer('a red box', details=True))") == expected
    kernel.execute("targets.labels[0] = 'azure'")
    kernel.run("model")
    with pytest.raises(CellError, match="other labels"):
        kernel.use()


def test_two_processes_train_one_classifier(classifier, run, report, tmp_path, kernel):
    changes = {"hardware.gpu": "cpu", "hardware.num_gpus": 2, "training.per_device_train_batch_size": 8}
    assert "2 processes have met" in run(classifier("colour", changes))
    assert report()["after"]["accuracy"] > 0.9 and report()["baselines"]["probe"]["accuracy"] > 0.5
    predictions = read_csv(tmp_path / "out/predictions.csv")
    assert_same_labels(predictions, ask_pipeline(tmp_path, [row["prompt"] for row in predictions], kernel))


@pytest.mark.long
@pytest.mark.parametrize(
    "changes",
    [
        {"lora.use_dora": True, "quantization.mode": "4bit"},
        {"lora.init_lora_weights": "pissa"},
        {"lora.top_layers": 1},
        {"lora.bias": "all"},
        {"lora.bias": "lora_only", "quantization.mode": "4bit"},
        {"lora.target_modules": ["dense"], "lora.lora_dropout": 0.1},
        {"lora.modules_to_save": ["word_embeddings"]},
        {"training.activation_checkpointing": True, "training.gradient_accumulation_steps": 2},
        {"training.keep_best": True, "training.early_stopping_patience": 2},
        {"training.mixed_precision": "bf16", "hardware.gpu": "L4", "optimizer.optim": "adamw_8bit"},
        {"training.mixed_precision": "fp16", "quantization.mode": "4bit"},
        {"training.max_length": 8},
    ],
    ids=str,
)
def test_each_option_trains_and_its_merged_model_agrees(classifier, run, kernel, report, tmp_path, changes):
    run(classifier("colour", changes))
    assert report()["after"]["loss"] < report()["before"]["loss"]
    predictions = read_csv(tmp_path / "out/predictions.csv")
    scores = ask_pipeline(tmp_path, [row["prompt"] for row in predictions], kernel)
    assert [row["answer"] for row in predictions] == [each[0]["label"] for each in scores]


@pytest.mark.long
def test_the_script_trains_a_classifier(classifier, hub_environment, report, tmp_path):
    (tmp_path / "train.py").write_text(build_script(classifier()).text, encoding="utf-8")
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, env=os.environ | hub_environment, check=True)
    assert (
        report()["after"]["accuracy"] > 0.9
        and "the mean of the tokens" in (tmp_path / "out/README.md").read_text()
    )
