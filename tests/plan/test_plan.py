"""Choosing the `auto` values, and the checks that span options."""

import math
import random

import pytest

from lora_kit.tokens.batching import choose_batching
from notebook_builder import Recipe, check
from notebook_builder.catalog.models import catalog_models
from notebook_builder.plan.auto_values import BATCHING
from tests.support.samples import chat, pairs, recipe_of, write_rows

pytestmark = pytest.mark.usefixtures("offline")

ROOM = {"plain": 4096, "checkpointed": 16384, "context": 32768}


def lengths_like_instructions(count, mean=200, seed=0):
    generator = random.Random(seed)
    return [round(mean * generator.lognormvariate(-0.2, 0.6)) + 8 for _ in range(count)]


def chosen(lengths, room=ROOM, **given):
    settings = dict.fromkeys(BATCHING, "auto") | given
    return settings | {name: value for name, (value, _) in choose_batching(settings, lengths, room).items()}


def rows_a_step(settings, lengths):
    sequences = settings["per_device_train_batch_size"] * settings["gradient_accumulation_steps"]
    return sequences * (settings["max_length"] * len(lengths) / sum(lengths) if settings["packing"] else 1)


@pytest.mark.parametrize("mean", [20, 100, 400])
@pytest.mark.parametrize(("count", "aim"), [(30, 4), (240, 8), (5000, 16)])
def test_about_16_rows_a_step_and_fewer_for_small_data(count, aim, mean):
    lengths = lengths_like_instructions(count, mean)
    settings = chosen(lengths)
    assert aim / 1.5 <= rows_a_step(settings, lengths) <= aim * 1.5  # A step is whole sequences.
    assert settings["activation_checkpointing"] is False
    assert sum(size > settings["max_length"] for size in lengths) <= count / 100


def test_one_long_row_does_not_starve_small_data_of_steps():
    settings = chosen([20] * 59 + [2000])
    assert (settings["packing"], settings["max_length"]) == (False, 2000)
    assert rows_a_step(settings, [1]) == 4


def test_one_long_row_does_not_put_each_short_one_in_a_batch_of_its_own():
    assert chosen([45, 50, 55] * 400 + [1900])["per_device_train_batch_size"] > 1


def test_checkpointing_only_when_needed_and_cutting_only_after_that():
    lengths = [1000, 1500] * 50
    assert chosen(lengths)["activation_checkpointing"] is False
    tight = chosen(lengths, ROOM | {"plain": 1024})
    assert (tight["activation_checkpointing"], tight["max_length"]) == (True, 1504)
    assert chosen(lengths, ROOM | {"plain": 256, "checkpointed": 1024})["max_length"] == 1024


@pytest.mark.model
@pytest.mark.parametrize("packing", ["auto", False])
@pytest.mark.parametrize("count", [48, 252, 2000])
def test_under_5_percent_is_padding_in_the_libraries_own_batches(count, packing):
    from datasets import Dataset
    from transformers.trainer_pt_utils import LengthGroupedSampler
    from trl import pack_dataset

    lengths = lengths_like_instructions(count)
    settings = chosen(lengths, packing=packing)
    batch, sizes = (
        settings["per_device_train_batch_size"],
        [min(size, settings["max_length"]) for size in lengths],
    )
    if settings["packing"]:
        packed = pack_dataset(
            Dataset.from_dict({"input_ids": [[1] * size for size in sizes]}), settings["max_length"]
        )
        sizes = random.Random(0).sample([len(ids) for ids in packed["input_ids"]], len(packed))
    else:
        order = LengthGroupedSampler(batch * settings["gradient_accumulation_steps"], lengths=sizes)
        sizes = [sizes[index] for index in order]
    computed = sum(
        max(sizes[at : at + batch]) * len(sizes[at : at + batch]) for at in range(0, len(sizes), batch)
    )
    assert sum(sizes) / computed > 0.95


@pytest.mark.parametrize("seed", range(40))
def test_an_explicit_value_is_never_changed(seed):
    generator = random.Random(seed)
    explicit = {
        "training.max_length": generator.choice([64, 4096]),
        "training.packing": generator.choice([True, False]),
        "training.per_device_train_batch_size": generator.choice([1, 64]),
        "training.gradient_accumulation_steps": generator.choice([1, 64]),
        "training.activation_checkpointing": generator.choice([True, False]),
        "optimizer.optim": "adamw_torch",
        "quantization.mode": generator.choice(["4bit", "none"]),
    }
    given = dict(generator.sample(sorted(explicit.items()), generator.randrange(8)))
    plan = check(recipe_of(given, {"model.id": generator.choice(catalog_models()).id}))
    assert {key: plan.value(key) for key in given} == given
    assert all(plan.value(key) != "auto" for key in explicit)
    assert math.isfinite(plan.minutes[1])


def test_the_default_needs_4_bits_and_fits_a_t4():
    plan = check(Recipe())
    assert plan.memory.fits
    assert not plan.model.gated
    assert plan.model.licence == "apache-2.0"
    assert plan.provisional
    assert [problem for problem in plan.problems if problem.level != "notice"] == []
    assert plan.minutes[1] < 15
    assert not check(Recipe(quantization={"mode": "none"})).memory.fits


def test_auto_quantization_and_the_hint_that_16_bits_fit():
    small = {"model.id": "Qwen/Qwen3-0.6B"}
    assert check(recipe_of(small, {"quantization.mode": "auto"})).value("quantization.mode") == "none"
    assert check(recipe_of({"quantization.mode": "auto"})).value("quantization.mode") == "4bit"
    plan = check(recipe_of(small))
    assert plan.value("quantization.mode") == "4bit"
    assert [p.fixes[0].changes for p in plan.problems if p.key == "quantization.mode"] == [
        {"quantization.mode": "none"}
    ]


def test_hybrids_are_not_packed():
    assert check(recipe_of({"model.id": "LiquidAI/LFM2.5-1.2B-Instruct"})).value("training.packing") is False


@pytest.mark.parametrize(
    ("changes", "first"),
    [
        ({"quantization.mode": "none"}, "Quantize to 4 bits"),
        ({"training.per_device_train_batch_size": 64, "training.max_length": 1024}, "Use batch 1"),
        ({"training.activation_checkpointing": False, "training.max_length": 4096}, "Turn on activation"),
        ({"lora.r": 1024}, "Lower the rank"),
        ({"lora.r": 1024, "quantization.mode": "none"}, "Quantize to 4 bits, lower the rank"),
    ],
)
def test_a_run_that_does_not_fit_gets_fixes_that_make_it(changes, first):
    plan = check(recipe_of(changes))
    [problem] = [problem for problem in plan.problems if problem.key == "hardware.gpu"]
    assert (plan.memory.fits, problem.level, plan.errors) == (False, "warning", [])
    assert problem.fixes[0].label.startswith(first)
    assert all(check(plan.recipe.override(fix.changes)).memory.fits for fix in problem.fixes)


@pytest.mark.parametrize(
    ("changes", "level", "key", "code"),
    [
        ({"data.max_rows": "all"}, "warning", "output.storage", "checkpoints_not_kept"),
        (
            {"data.max_rows": "all", "training.num_train_epochs": 9},
            "warning",
            "data.max_rows",
            "longer_than_runtime",
        ),
        (
            {"quantization.mode": "8bit", "quantization.bnb_4bit_quant_type": "fp4"},
            "notice",
            "quantization.bnb_4bit_quant_type",
            "no_effect",
        ),
        ({"training.max_steps": 0}, "error", "training.max_steps", "zero_steps"),
        (
            {"training.warmup_steps": 500},
            "warning",
            "training.warmup_steps",
            "warmup_too_long",
        ),
        ({"data.max_rows": 10}, "warning", "data.eval_source", "nothing_held_out"),
        (
            {"data.max_rows": 10, "training.keep_best": True},
            "error",
            "training.keep_best",
            "needs_held_out_rows",
        ),
        (
            {"output.push_to_hub": True, "output.output_dir": "a b"},
            "error",
            "output.hub_model_id",
            "bad_repository_name",
        ),
        (
            {"output.storage": "drive", "output.output_dir": "/a"},
            "error",
            "output.output_dir",
            "folder_outside_drive",
        ),
        (
            {"output.ollama": True, "model.id": "openai/gpt-oss-20b"},
            "error",
            "output.ollama",
            "merge_needs_base",
        ),
        (
            {"output.ollama": True, "model.id": "google/gemma-2-2b-it", "lora.modules_to_save": "lm_head"},
            "error",
            "output.ollama",
            "ollama_unsupported",
        ),
        (
            {"output.output_dir": "/content/drive/MyDrive/x"},
            "error",
            "output.output_dir",
            "drive_path_as_folder",
        ),
        ({"output.storage": "drive", "output.merge": True}, "warning", "output.storage", "drive_too_small"),
        ({"data.source": "trl-lib/kto-mix-14k"}, "error", "data.format", "wrong_shape"),
    ],
)
def test_problems(changes, level, key, code):
    assert [p.level for p in check(recipe_of(changes)).problems if (p.key, p.code) == (key, code)] == [level]


@pytest.mark.model
@pytest.mark.parametrize(
    ("family", "rows", "changes", "level", "words"),
    [
        ("qwen3", [chat("word " * 99, "a")], {"training.max_length": 16}, "error", "no room for any answer"),
        ("gemma2", [chat("a", "b")], {"data.system_prompt": "S"}, "error", "System role not supported"),
        ("gemma2", [chat("a", "b"), chat("a", "b", system="S")], {}, "warning", "supported): 1 row (line 2)"),
        (
            "qwen3",
            [chat("a", "<think>hm</think>b")],
            {"model.enable_thinking": False},
            "warning",
            "hold reasoning",
        ),
        ("qwen3", [chat("a", "b", "c", "d")], {}, "notice", "a sequence of its own"),
        ("base", pairs(3), {}, "notice", "gets ChatML"),
    ],
)
def test_problems_that_need_the_tokenizer(family, rows, changes, level, words, tmp_path):
    from tests.support.tiny_models import make_tiny_model

    given = {
        "model.id": str(make_tiny_model(tmp_path / "m", family)),
        "data.source": write_rows(tmp_path / "r.jsonl", rows),
    }
    assert [p.level for p in check(recipe_of(given, changes)).problems if words in p.message] == [level]


@pytest.mark.model
def test_max_length_also_holds_the_evaluation_rows(tmp_path):
    from tests.support.tiny_models import make_tiny_model

    given = {
        "model.id": str(make_tiny_model(tmp_path / "m", "qwen3")),
        "data.source": write_rows(tmp_path / "r.jsonl", pairs(40)),
        "data.eval_source": write_rows(tmp_path / "e.jsonl", [chat("word " * 400, "a")]),
    }
    plan = check(recipe_of(given))
    assert plan.value("training.max_length") >= plan.data.lengths.evaluation.longest > 400
    [error] = check(recipe_of(given, {"training.max_length": 128})).errors
    assert error.code == "evaluation_rows_cut" and "1 of 1" in error.message


def test_the_fit_of_a_model_of_unknown_size_is_not_claimed():
    assert check(Recipe().override({"model.id": "nobody/unheard-of"})).to_dict()["memory"]["fits"] is None
