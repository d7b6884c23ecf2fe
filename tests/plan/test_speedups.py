"""Which speed-ups a plan uses, and what follows for its batch and its estimates."""

import pytest

from lora_kit.speed.limits import share_kept
from lora_kit.tokens.sharing import measure_sharing
from notebook_builder import Recipe, build, check
from notebook_builder.plan.waiting import minutes_by_stage, whole_minutes
from notebook_builder.recipe import OPTIONS
from tests.support.samples import chat, pairs, preferences, recipe_of, write_rows
from tests.support.tiny_models import make_tiny_tokenizer

pytestmark = pytest.mark.usefixtures("offline")

LABELS = {"data.system_prompt": "Answer with one of these, and say no more: red, green or blue. " * 8}
OFF = {"training.speedups": []}


def essays(count, longest=60):
    sizes = [longest, *(30 + n % 30 for n in range(1, count))]
    return [
        {"prompt": f"{n} " + "the name " * size, "response": "It is right. " * 8}
        for n, size in enumerate(sizes)
    ]


@pytest.fixture
def recipe(tmp_path):
    """The default model, with a tokenizer that is at hand."""

    def make(changes=(), rows=None):
        source = write_rows(tmp_path / "rows.jsonl", rows or pairs(600))
        tokenizer = str(make_tiny_tokenizer(tmp_path / "tokenizer", "qwen3"))
        return recipe_of({"data.source": source, "model.tokenizer": tokenizer}, dict(changes))

    return make


def used(plan):
    return {name for name, choice in plan.speedups.items() if choice.value}


def test_sharing_is_measured_for_rows_pairs_and_turns():
    assert measure_sharing([[[1, 2, 3]], [[1, 2, 4, 5, 6]]]) == {"first": 5, "each": 3, "usual": 2}
    sides = [[[1, 2, 3, 4, 5], [1, 2, 3, 4, 6]], [[1, 7, 8], [1, 7, 9]]]
    assert measure_sharing(sides) == {"first": 3, "each": 3, "usual": 2}
    turns = [[[1, 2]], [[1, 2, 3, 4]], [[1, 2, 3, 4, 5, 6]]]
    assert measure_sharing(turns, in_order=True) == {"first": 6, "each": 2, "usual": 2}


@pytest.mark.parametrize("tokens", [900, 1000, 1001, 3000, 8999, 9000, 20_000])
def test_the_layers_that_are_kept_fit(tokens):
    share = share_kept(tokens, 1000, 9000)
    memory = tokens * (share / 1000 + (1 - share) / 9000)
    assert memory == pytest.approx(1) if 1000 <= tokens <= 9000 else share == (tokens < 1000)


def test_a_long_system_prompt_is_shared_by_a_whole_step(recipe):
    plan, plain = check(recipe(LABELS)), check(recipe(LABELS | OFF))
    assert used(plan) == {"shared_prefixes", "fused_norm", "lean_adapter"}
    assert plan.value("training.packing") is False
    assert plan.value("training.gradient_accumulation_steps") == 1 < plan.decision.run.batch_size
    assert plan.decision.run.tree_tokens < plan.decision.run.batch_size * plan.decision.run.length / 3
    assert plan.memory.fits and plan.minutes[1] < plain.minutes[1] / 3
    assert not plain.speedups and "speed_up" not in build(recipe(LABELS | OFF)).text


def test_pairs_and_rewritten_turns_share(recipe):
    assert "shared_prefixes" in used(check(recipe({"method": "dpo"}, preferences(100))))
    talks = [chat(*(f"{n} {turn} " + "the name " * 20 for turn in range(12))) for n in range(60)]
    plan = check(recipe(rows=talks))
    assert "shared_prefixes" in used(plan) and plan.workload.has_turns
    assert plan.minutes[1] < check(recipe(OFF, talks)).minutes[1] / 1.5


def test_one_long_row_does_not_make_every_pack_recompute(recipe):
    plan = check(recipe(rows=essays(300, longest=800)))
    assert used(plan) == {"selective_recompute", "row_attention", "fused_norm", "lean_adapter"}
    assert plan.pack_length == plan.decision.token_budget["plain"] < plan.value("training.max_length")
    assert plan.decision.run.batch_size == 1 and plan.memory.fits


def test_rows_longer_than_a_pack_leave_the_steps_as_they_are(recipe):
    rows = [{"prompt": f"{n} " + "the name " * 800, "response": f"It is {n}."} for n in range(500)]
    plan, plain = check(recipe(rows=rows)), check(recipe(OFF, rows))
    assert plan.pack_length < min(plan.workload.lengths)
    assert plan.step_size == pytest.approx(plain.step_size, abs=1)


@pytest.mark.parametrize("model", ["Qwen/Qwen3-8B", "Qwen/Qwen3-4B-Instruct-2507"])
def test_a_shared_batch_fits_when_one_row_has_little_in_common(model, recipe):
    changes = {"model.id": model, "data.system_prompt": "the name " * 500}
    plan = check(recipe(changes, essays(600, longest=450)))
    assert "shared_prefixes" in used(plan) and plan.memory.fits


@pytest.mark.parametrize(
    ("changes", "name", "reason"),
    [
        ({"model.id": "LiquidAI/LFM2.5-1.2B-Instruct"}, "shared_prefixes", "recurrent"),
        (
            {"model.id": "google/gemma-3-1b-it", "data.system_prompt": "red " * 600},
            "shared_prefixes",
            "sliding window",
        ),
        ({"lora.lora_dropout": 0.05}, "shared_prefixes", "dropout"),
        ({"training.neftune_noise_alpha": 5}, "shared_prefixes", "noise"),
        ({"training.packing": True}, "shared_prefixes", "packing"),
        ({"lora.use_dora": True}, "lean_adapter", "DoRA"),
        ({"training.activation_checkpointing": True}, "selective_recompute", "you set"),
        ({"training.torch_compile": True}, "fused_norm", "compiling"),
        ({"hardware.gpu": "2xT4", "hardware.strategy": "fsdp"}, "fused_norm", "FSDP"),
        ({"model.id": "google/flan-t5-small"}, "fused_norm", "cannot use it"),
        ({"training.speedups": ["float16_matmuls"]}, "float16_matmuls", "16 bits already"),
    ],
)
def test_what_a_speedup_does_not_fit_goes_without_it_and_says_why(changes, name, reason, recipe):
    found = check(recipe(LABELS | changes)).to_dict()["speedups"][name]
    assert not found["used"] and reason in found["reason"]


def test_float16_products_are_off_until_they_are_chosen(recipe):
    gemma = {"model.id": "google/gemma-3-1b-it"}
    assert "float16_matmuls" not in check(recipe(gemma)).speedups
    assert "float16_matmuls" in used(
        check(recipe(gemma | {"training.speedups": OPTIONS["training.speedups"].words}))
    )


def test_the_whole_wait_counts_more_than_training():
    plan, merged = check(Recipe()), check(Recipe(output={"merge": True}))
    stages = minutes_by_stage(plan)
    assert list(stages) == ["install", "download", "load", "train", "measure"]
    assert stages["download"] == pytest.approx((145 / 60, 298 / 60), rel=0.01)
    assert plan.minutes[1] < whole_minutes(plan)[1] / 2 and whole_minutes(plan)[0] < whole_minutes(merged)[0]
