"""The checks of expert options, `extra`, other tokenizers and earlier adapters."""

import json
from dataclasses import replace

import pytest

from notebook_builder import Recipe, RecipeError, check
from notebook_builder.catalog.adapters import look_up_adapter
from notebook_builder.catalog.hub_models import reading_folders
from notebook_builder.catalog.models import look_up_model
from notebook_builder.catalog.vocabulary import check_tokenizer_options
from scripts import trainer_fields
from tests.support.samples import pairs, preferences, recipe_of, sums, write_rows
from tests.support.tiny_models import make_tiny_tokenizer

pytestmark = pytest.mark.usefixtures("offline")

MODEL, TOKEN = "Qwen/Qwen3-0.6B", "hf_" + "x" * 34
KIND, ARGUMENTS = "training.lr_scheduler_type", "training.lr_scheduler_kwargs"
CHECKPOINTING = "training.activation_checkpointing_kwargs"


@pytest.fixture
def recipe(tmp_path):
    def make(changes):
        rows = {"dpo": preferences, "reward": preferences, "grpo": sums}.get(changes.get("method"), pairs)(40)
        return recipe_of(
            {"model.id": MODEL, "data.source": write_rows(tmp_path / "rows.jsonl", rows)}, changes
        )

    return make


def assert_refused_and_mended(recipe, code, named=""):
    [error] = check(recipe).errors
    assert error.code == code and named in error.message, error
    assert error.fixes
    for fix in error.fixes:
        assert error not in check(recipe.override(fix.changes)).errors, fix


SCHEDULES = [
    ({KIND: "cosine_with_min_lr"}, "schedule_needs_floor", ""),
    ({KIND: "cosine_with_min_lr", ARGUMENTS: {"min_lr": 1e-6, "min_lr_rate": 0.1}}, "entry_conflict", ""),
    ({KIND: "warmup_stable_decay"}, "schedule_needs_decay", ""),
    ({KIND: "polynomial", ARGUMENTS: {"lr_end": 0.01}}, "schedule_floor_too_high", ""),
    ({KIND: "cosine", ARGUMENTS: {"num_cycle": 2}}, "unknown_entry", "num_cycles"),
    (
        {KIND: "warmup_stable_decay", ARGUMENTS: {"num_decay_steps": 2, "decay_type": "steep"}},
        "bad_entry_value",
        "linear",
    ),
]
OTHERS = [
    ({"training.dataloader_prefetch_factor": 2}, "prefetch_needs_workers", ""),
    ({CHECKPOINTING: {"early_stop": False}}, "needs_use_reentrant", ""),
    (
        {CHECKPOINTING: {"use_reentrant": False, "preserve_rng_state": False}, "lora.lora_dropout": 0.1},
        "entry_conflict",
        "",
    ),
    (
        {"training.mixed_precision": "fp16", "quantization.bnb_4bit_compute_dtype": "float32"},
        "precision_conflict",
        "",
    ),
    ({"model.model_init_kwargs": {"trust_remote_code": True}}, "forbidden_entry", ""),
    ({"model.model_init_kwargs": {"text_config": {"auto_map": {}}}}, "forbidden_entry", ""),
    (
        {"model.model_init_kwargs": {"attn_implementation": "eager"}},
        "entry_has_option",
        "model.attn_implementation",
    ),
    ({"model.model_init_kwargs": {"num_hidden_layers": 1}}, "forbidden_entry", ""),
    ({"model.tokenizer_kwargs": {"token": "secret"}}, "token_in_recipe", ""),
    ({"extra": {"optim_args": TOKEN}}, "token_in_recipe", ""),
    ({"extra": {"learning_rate": 1e-4}}, "entry_has_option", "optimizer.learning_rate"),
    ({"extra": {"warmup_ratio": 0.1}}, "entry_has_option", "training.warmup_steps"),
    ({"extra": {"data_sed": 1}}, "unknown_entry", "data_seed"),
    ({"extra": {"data_seed": "one"}}, "bad_entry_value", ""),
    ({"extra": {"top_p": 0.9}}, "entry_of_other_trainer", "GRPOConfig and RLOOConfig"),
    ({"extra": {"save_total_limit": 9}}, "forbidden_entry", ""),
    ({"extra": {"dataloader_persistent_workers": True}}, "entry_conflict", ""),
    ({"extra": {"dataloader_drop_last": True}}, "forbidden_entry", ""),
    ({"extra": {"activation_offloading": True}, "hardware.gpu": "cpu"}, "entry_conflict", ""),
    (
        {"method": "grpo", "extra": {"num_generations_eval": 7}, "training.keep_best": True},
        "entry_conflict",
        "",
    ),
    ({"extra": {"tf32": True}}, "entry_conflict", ""),
    ({"method": "dpo", "extra": {"loss_weights": [1, 2]}}, "entry_conflict", "sigmoid"),
    ({"method": "grpo", "extra": {"loss_type": "ppo"}}, "bad_entry_value", "grpo, dapo"),
    ({"method": "grpo", "extra": {"generation_batch_size": 13}}, "entry_conflict", ""),
    (
        {"lora.init_lora_weights": "orthogonal", "lora.r": 3, "quantization.mode": "none"},
        "init_needs_even_rank",
        "",
    ),
    (
        {
            "lora.init_lora_weights": "pissa",
            "lora.r": 1100,
            "quantization.mode": "none",
            "hardware.gpu": "H100",
        },
        "init_rank_too_high",
        "1,024",
    ),
]


@pytest.mark.parametrize(
    ("changes", "code", "named"),
    SCHEDULES + OTHERS,
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_is_refused_and_each_fix_mends_it(recipe, changes, code, named):
    assert_refused_and_mended(recipe(changes), code, named)


@pytest.mark.model
@pytest.mark.parametrize("changes", [changes for changes, *_ in SCHEDULES])
def test_transformers_rejects_the_schedules_that_the_form_does(changes):
    import torch
    from transformers import get_scheduler

    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=2e-4)
    with pytest.raises((TypeError, ValueError)):
        get_scheduler(changes[KIND], optimizer, 1, 10, changes.get(ARGUMENTS, {}))


@pytest.mark.model
def test_the_stored_fields_are_the_libraries_own():
    assert trainer_fields.FILE.read_text("utf-8") == trainer_fields.render(), (
        "Run: python -m scripts.trainer_fields"
    )


def test_a_message_never_repeats_a_token(recipe):
    problems = check(recipe({"extra": {"unknown": TOKEN}, "output.run_name": TOKEN})).problems
    assert [problem.key for problem in problems if problem.level == "error"] == ["output.run_name", "extra"]
    assert TOKEN not in json.dumps([problem.to_dict() for problem in problems])


def test_numbers_in_a_mapping_are_read_as_written():
    assert Recipe.loads("extra: {a: 1e-100, b: 1e1000, c: '7'}").extra == {
        "a": 1e-100,
        "b": "1e1000",
        "c": "7",
    }
    with pytest.raises(RecipeError, match="plain values"):
        Recipe.loads("extra: {a: 1e999}")


@pytest.fixture
def adapter(tmp_path):
    def make(**changes):
        (folder := tmp_path / "first/adapter").mkdir(parents=True)
        config = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "base_model_name_or_path": MODEL, "r": 4}
        (folder / "adapter_config.json").write_text(
            json.dumps(config | {"target_modules": ["q_proj"]} | changes)
        )
        (folder / "adapter_model.safetensors").touch()
        return str(folder)

    return make


def test_an_earlier_adapter_decides_the_size(recipe, adapter):
    plan = check(recipe({"method": "dpo", "model.adapter": adapter(), "lora.r": 64}))
    assert not plan.errors
    assert (
        plan.trainable_parameters
        == check(recipe({"lora.r": 4, "lora.target_modules": ["q_proj"]})).trainable_parameters
    )


@pytest.mark.parametrize(
    ("config", "method", "code"),
    [
        ({"base_model_name_or_path": "Qwen/Qwen3-1.7B"}, "sft", "adapter_other_base"),
        ({"task_type": "SEQ_CLS"}, "grpo", "adapter_for_other_task"),
        ({"target_modules": ["lm_head"]}, "sft", "adapter_on_head"),
    ],
)
def test_an_adapter_that_does_not_suit_the_run(recipe, adapter, config, method, code):
    assert_refused_and_mended(recipe({"method": method, "model.adapter": adapter(**config)}), code)


def test_a_dora_adapter_is_not_continued_in_8_bits(recipe, adapter):
    changes = {"model.adapter": adapter(use_dora=True), "quantization.mode": "8bit"}
    assert_refused_and_mended(recipe(changes), "dora_8bit")


def test_an_adapter_named_by_or_kept_in_the_output_folder(recipe, adapter, tmp_path):
    folder, run = adapter(), str(tmp_path / "first")
    assert_refused_and_mended(recipe({"model.adapter": run}), "output_folder_named")
    assert_refused_and_mended(
        recipe({"model.adapter": folder, "output.output_dir": run}), "adapter_in_output_folder"
    )


def test_another_tokenizer_must_have_the_models_tokens(tmp_path):
    own, twin, other = (
        str(make_tiny_tokenizer(tmp_path / name, "qwen3")) for name in ("own", "twin", "other")
    )
    model = replace(look_up_model(MODEL), id=own)

    def errors(**options):
        return [problem.code for problem in check_tokenizer_options(Recipe(model=options).model, model)]

    assert errors(tokenizer=twin, tokenizer_kwargs={"pad_token": "<|video_pad|>"}) == []
    stored = json.loads((file := tmp_path / "other/tokenizer.json").read_bytes())
    stored["model"]["vocab"] = {
        token: place for place, token in enumerate(reversed(stored["model"]["vocab"]))
    }
    file.write_text(json.dumps(stored))
    assert errors(tokenizer=other) == ["tokenizer_mismatch"]
    assert errors(tokenizer_kwargs={"eos_token": "<new>"}) == ["unknown_token"]


def test_a_server_for_strangers_does_not_look_at_its_disk(adapter, tmp_path, monkeypatch):
    folder, model = adapter(), look_up_model(MODEL)
    make_tiny_tokenizer(folder, "qwen3")
    monkeypatch.chdir(tmp_path)
    folder = "./first/adapter"  # Messages shorten a long path.

    def told(place):
        recipe = Recipe(model={"tokenizer": place})
        return repr([look_up_adapter(place), check_tokenizer_options(recipe.model, model)]).replace(place, "")

    assert told(folder) != told(absent := folder.replace("first", "other"))
    with reading_folders(False):
        assert told(folder) == told(absent)
