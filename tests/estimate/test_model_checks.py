from dataclasses import replace

import pytest

from notebook_builder.api import make_plan
from notebook_builder.catalog.model_facts import facts_from_config, guess_facts
from notebook_builder.catalog.models import catalog_models, look_up_model
from notebook_builder.plan.checks.model import check_model_options
from notebook_builder.plan.facts import read_facts
from notebook_builder.recipe import Recipe
from notebook_builder.tasks import find_task
from tests.estimate.real_training import train_one_step
from tests.support.tiny_models import make_tiny_model

pytestmark = pytest.mark.usefixtures("offline")

QWEN, GEMMA = "Qwen/Qwen3-8B", "google/gemma-4-E2B-it"
TARGETS, SAVED, MODE = "lora.target_modules", "lora.modules_to_save", "quantization.mode"
DTYPE, ATTENTION = "quantization.bnb_4bit_compute_dtype", "model.attn_implementation"
T5, TOP, MIXED = "google/flan-t5-small", "lora.top_layers", "training.mixed_precision"


def problems(model, changes, levels=("error", "warning")):
    """Those of the model and of the task. `model` may be facts that no look-up gives."""
    model = look_up_model(model) if isinstance(model, str) else model
    recipe = Recipe().override(changes)
    facts = read_facts(find_task(recipe.method, model), recipe, model, "", None)
    plan = make_plan(recipe, facts)
    own = [*check_model_options(plan), *(each for check in plan.task.checks for each in check(plan))]
    codes = {problem.code for problem in own if problem.level in levels}
    return [problem for problem in plan.problems if problem.code in codes]


@pytest.mark.parametrize("model", catalog_models(), ids=lambda model: model.id)
def test_the_defaults_suit_every_catalog_model(model):
    assert [problem.key for problem in problems(model, {})] == ([MODE] if model.mxfp4 else [])


@pytest.mark.parametrize(
    ("model", "changes", "key", "code", "named"),
    [
        (QWEN, {ATTENTION: "flash_attention_2"}, ATTENTION, "attention_unavailable", "T4"),
        (
            QWEN,
            {ATTENTION: "flash_attention_2", "hardware.gpu": "L4", DTYPE: "float32"},
            ATTENTION,
            "attention_unavailable",
            "float32",
        ),
        (
            GEMMA,
            {ATTENTION: "flash_attention_2", "hardware.gpu": "L4"},
            ATTENTION,
            "attention_unavailable",
            "512",
        ),
        (QWEN, {DTYPE: "bfloat16"}, DTYPE, "no_bfloat16", ""),
        (GEMMA, {DTYPE: "float16"}, DTYPE, "float16_overflow", ""),
        (QWEN, {MIXED: "bf16"}, MIXED, "no_bfloat16", ""),
        (GEMMA, {MIXED: "fp16", DTYPE: "float16"}, MIXED, "float16_overflow", ""),
        (T5, {MIXED: "fp16", MODE: "none"}, MIXED, "float16_overflow", ""),
        (T5, {ATTENTION: "flash_attention_2", "hardware.gpu": "L4"}, ATTENTION, "unsupported_by_task", ""),
        (T5, {TARGETS: ["q_proj"]}, TARGETS, "unknown_target", "q, k, v, o, wi_0, wi_1, wo"),
        (T5, {SAVED: ["shared"]}, SAVED, "unsupported_by_task", ""),
        (T5, {SAVED: ["decoder"], MODE: "none"}, SAVED, "saved_all_layers", ""),
        (T5, {TOP: 9}, TOP, "too_many_top_layers", "only 8 layers"),
        (QWEN, {TOP: 99}, TOP, "too_many_top_layers", ""),
        (
            QWEN,
            {TOP: 2, TARGETS: ["q_proj", "layers.0.mlp.up_proj"]},
            TOP,
            "target_not_in_top_layers",
            "layers.0.mlp.up_proj",
        ),
        (QWEN, {"method": "reward", SAVED: ["lm_head"]}, SAVED, "unsupported_by_task", ""),
        (QWEN, {"method": "reward", TARGETS: ["q_proj", "lm_head"]}, TARGETS, "unsupported_by_task", ""),
        (QWEN, {"training.max_length": 50_000}, "training.max_length", "longer_than_context", "40,960"),
        (QWEN, {TARGETS: []}, TARGETS, "no_targets", ""),
        (QWEN, {TARGETS: ["q_proj", "gate_prj"]}, TARGETS, "unknown_target", "gate_prj"),
        (QWEN, {TARGETS: ["layers.99.mlp.up_proj"]}, TARGETS, "unknown_target", "layers.99"),
        (
            "microsoft/Phi-4-mini-instruct",
            {TARGETS: ["q_proj", "o_proj"]},
            TARGETS,
            "unknown_target",
            "qkv_proj, o_proj",
        ),
        (
            QWEN,
            {TARGETS: ["q_proj", "v_proj"], SAVED: ["v_proj"], MODE: "none"},
            TARGETS,
            "adapted_and_saved",
            "",
        ),
        (QWEN, {SAVED: ["lm_heads"]}, SAVED, "unknown_module", "lm_head"),
        (QWEN, {SAVED: ["mlp", "self_attn"], MODE: "none"}, SAVED, "saved_all_targets", ""),
        (QWEN, {"lora.bias": "all"}, "lora.bias", "no_biases", ""),
        (
            "Qwen/Qwen2.5-7B-Instruct",
            {"lora.bias": "lora_only", TARGETS: ["o_proj"]},
            "lora.bias",
            "no_biases",
            "",
        ),
        ("openai/gpt-oss-20b", {MODE: "8bit"}, MODE, "mxfp4_quantized", "39 GiB"),
        (
            replace(look_up_model(QWEN), prequantized="4bit"),
            {MODE: "none"},
            MODE,
            "prequantized_otherwise",
            "",
        ),
    ],
)
def test_each_problem_names_its_cause_and_each_fix_mends_it(model, changes, key, code, named):
    (problem,) = problems(model, changes)
    assert (problem.key, problem.code) == (key, code)
    assert named in problem.message
    assert problem.fixes
    for fix in problem.fixes:
        assert problems(model, changes | dict(fix.changes)) == []


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (QWEN, {ATTENTION: "flash_attention_2", "hardware.gpu": "L4", DTYPE: "bfloat16"}),
        (QWEN, {DTYPE: "bfloat16", MODE: "none"}),  # the option does not apply then
        (QWEN, {"training.packing": True, "training.max_length": 40960, SAVED: ["lm_head", "norm"]}),
        ("Qwen/Qwen2.5-7B-Instruct", {"lora.bias": "lora_only"}),
        (T5, {ATTENTION: "sdpa", TOP: 8, SAVED: ["lm_head", "wo"], "training.max_length": 2048}),
        (QWEN, {"method": "reward", SAVED: ["score", "norm"]}),
        (QWEN, {"model.adapter": "org/adapter", TARGETS: ["c_attn"]}),  # the adapter's own check judges it
        ("openai/gpt-oss-20b", {MODE: "auto", "lora.lora_dropout": 0.1}),
        (replace(look_up_model(QWEN), prequantized="8bit"), {MODE: "auto"}),
    ],
)
def test_what_works_is_let_through(model, changes):
    assert problems(model, changes) == []


def test_a_reward_model_needs_a_class_that_scores():
    (problem,) = problems("LiquidAI/LFM2.5-1.2B-Instruct", {"method": "reward"})
    assert problem.code == "no_score_head"
    assert problems(problem.fixes[0].changes["model.id"], {"method": "reward"}) == []


def test_a_slip_in_a_name_is_mended():
    (problem,) = problems(QWEN, {TARGETS: ["q_proj", "gate_prj"]})
    assert problem.fixes[0].changes == {TARGETS: ["q_proj", "gate_proj"]}


def test_notices():
    def codes(model, changes):
        return [problem.code for problem in problems(model, changes, ("notice",))]

    assert "gated" in codes("google/gemma-3-1b-it", {})
    assert "trains_in_float32" in codes(GEMMA, {})
    assert codes(GEMMA, {"hardware.gpu": "L4"}) == []
    gpt2 = facts_from_config("org/old", {"model_type": "gpt2", "n_embd": 768, "n_layer": 2, "vocab_size": 9})
    assert "architecture_not_modelled" in codes(gpt2, {})
    assert "targets_unchecked" in codes(guess_facts("org/private-7b"), {TARGETS: ["c_attn"]})


def test_a_model_that_cannot_be_trained_gets_only_that_problem():
    assert [problem.key for problem in problems("/no/such/folder", {DTYPE: "bfloat16"})] == ["model.id"]


@pytest.mark.model
@pytest.mark.parametrize(
    ("family", "changes", "key", "raised"),
    [
        ("qwen3_5", {"training.packing": True}, "training.packing", "packed sequences"),
        ("lfm2", {"training.packing": True}, "training.packing", "packed sequences"),
        ("gemma2", {ATTENTION: "sdpa"}, ATTENTION, "does not support"),
        ("qwen3_moe", {"lora.lora_dropout": 0.1}, "lora.lora_dropout", "lora_dropout"),
        ("qwen3_moe", {"lora.use_dora": True}, "lora.use_dora", "use_dora"),
        ("qwen3_moe", {TARGETS: ["q_proj", "up_proj"]}, TARGETS, "fused"),
        ("qwen3_moe", {SAVED: ["gate"]}, SAVED, "modules_to_save"),
        ("smollm2", {MODE: "8bit", "lora.use_dora": True}, "lora.use_dora", "NoneType"),
        ("smollm2", {TARGETS: ["q_proj", "lm_head"]}, TARGETS, "lm_head"),
        ("smollm2", {TARGETS: ["c_attn"]}, TARGETS, "not found"),
        ("smollm2", {SAVED: ["q_proj"]}, SAVED, "floating point"),
        ("smollm2", {SAVED: ["layers"], MODE: "none"}, SAVED, "No modules"),
    ],
)
def test_the_libraries_fail_on_what_is_refused_and_train_after_the_fix(
    tmp_path, family, changes, key, raised
):
    folder = make_tiny_model(tmp_path / family, family)
    (problem,) = problems(str(folder), changes)
    assert (problem.level, problem.key) == ("error", key)
    recipe = Recipe().override(changes)
    with pytest.raises(Exception, match=raised):
        train_one_step(folder, recipe, tmp_path / "out")
    model = train_one_step(folder, recipe.override(problem.fixes[0].changes), tmp_path / "out")
    assert any(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
