"""PEFT's own count, on models without weights, is the reference."""

import re

import pytest

from benchmarks.trace_memory_cases import TASKS, peft_settings
from notebook_builder.catalog.model_facts import facts_from_config
from notebook_builder.catalog.models import catalog_configs, look_up_model
from notebook_builder.plan.memory.parameters import TOWERS, excluded_modules, select_trainable
from notebook_builder.recipe import LoraOptions
from notebook_builder.tasks import find_task

CONFIGS = catalog_configs()
SEVEN = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
SMALL = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 300}
MOE = SMALL | {"num_attention_heads": 4, "num_key_value_heads": 2, "num_local_experts": 4}
QWEN_MOE = MOE | {"model_type": "qwen3_moe", "moe_intermediate_size": 32}
T5 = CONFIGS["google/flan-t5-small"] | {"num_layers": 3, "num_decoder_layers": 2}


def shallow(model_id):
    config = CONFIGS[model_id]
    if "text_config" in config:
        return config | {"text_config": config["text_config"] | {"num_hidden_layers": 4}}
    return config | {"num_hidden_layers": 4}


def trainable_parameters(model, lora, method="sft"):
    return select_trainable(find_task(method, model).cost.as_loaded(model.architecture), lora).total


def compare_with_peft(config, lora, method="sft"):
    import torch
    import transformers
    from peft import LoraConfig, get_peft_model

    facts = facts_from_config("org/model", config)
    loader, task = TASKS[find_task(method, facts).name]
    with torch.device("meta"):
        config = transformers.AutoConfig.for_model(**config, num_labels=1)
        model = getattr(transformers, loader).from_config(config)
        model = get_peft_model(model, LoraConfig(task_type=task, **peft_settings(facts, lora, method)))
    assert trainable_parameters(facts, lora, method) == model.get_nb_trainable_parameters()[0]
    adapted = [name for name, _ in model.named_parameters() if "lora_" in name]
    assert not any(re.fullmatch(TOWERS, name) for name in adapted)


@pytest.mark.model
@pytest.mark.parametrize("model_id", CONFIGS)
def test_every_catalog_model(model_id):
    compare_with_peft(CONFIGS[model_id], LoraOptions())


@pytest.mark.model
@pytest.mark.parametrize(
    ("config", "options"),
    [
        *(
            (shallow("Qwen/Qwen2.5-0.5B-Instruct"), options)
            for options in (
                {"r": 5, "use_dora": True},
                {"bias": "all", "target_modules": ("down_proj",)},
                {"bias": "lora_only", "target_modules": ("k_proj", "o_proj")},
                {"modules_to_save": ("lm_head", "embed_tokens", "norm", "input_layernorm")},
                {"modules_to_save": ("self_attn",), "bias": "all"},
                {"target_modules": ("layers.1.self_attn.q_proj", "mlp.up_proj", "embed_tokens")},
            )
        ),
        (shallow("google/gemma-3-4b-it"), {"target_modules": ("q_proj", "v_proj"), "bias": "all"}),
        (shallow("Qwen/Qwen3.5-4B"), {"modules_to_save": ("norm",), "use_dora": True}),
        (shallow("microsoft/Phi-4-mini-instruct"), {"target_modules": ("qkv_proj",)}),
        (shallow("openai/gpt-oss-20b"), {"bias": "all"}),
        (CONFIGS["google/gemma-4-E2B-it"], {"target_modules": SEVEN, "modules_to_save": ("norm", "q_norm")}),
        (QWEN_MOE, {}),
        (QWEN_MOE, {"target_modules": SEVEN}),
        (QWEN_MOE | {"mlp_only_layers": [0]}, {}),
        (MOE | {"model_type": "mixtral"}, {"target_modules": ("q_proj", "w1", "w3")}),
        (T5, {"target_modules": ("q", "EncDecAttention.v", "wo"), "use_dora": True}),
        (T5, {"modules_to_save": ("lm_head", "embed_tokens", "layer_norm", "relative_attention_bias")}),
        (T5 | {"model_type": "umt5", "feed_forward_proj": "relu"}, {}),
    ],
)
def test_options(config, options):
    compare_with_peft(config, LoraOptions(**options))


@pytest.mark.model
@pytest.mark.parametrize(
    ("model_id", "options"),
    [
        ("Qwen/Qwen3-8B", {}),
        ("Qwen/Qwen2.5-0.5B-Instruct", {"modules_to_save": ("embed_tokens",), "bias": "all"}),
        ("Qwen/Qwen3.5-2B", {}),
        ("google/gemma-3-4b-it", {}),
    ],
)
def test_a_reward_model(model_id, options):
    compare_with_peft(shallow(model_id), LoraOptions(**options), "reward")


# Printed by published notebooks and benchmarks that ran on GPUs.
@pytest.mark.parametrize(
    ("model_id", "rank", "targets", "published"),
    [
        ("meta-llama/Llama-3.2-3B-Instruct", 32, ("q_proj", "v_proj"), 9_175_040),
        ("meta-llama/Llama-3.2-3B-Instruct", 10, SEVEN[4:], 9_461_760),
        ("meta-llama/Llama-3.1-8B-Instruct", 16, SEVEN, 41_943_040),
        ("google/gemma-2-2b-it", 16, SEVEN, 20_766_720),
        ("google/gemma-3-4b-it", 8, SEVEN, 14_901_248),
        ("Qwen/Qwen3-14B", 32, SEVEN, 128_450_560),
        ("LiquidAI/LFM2.5-1.2B-Instruct", 16, "all-linear", 11_108_352),
        ("openai/gpt-oss-20b", 8, SEVEN, 3_981_312),
    ],
)
def test_published_counts(model_id, rank, targets, published):
    assert (
        trainable_parameters(look_up_model(model_id), LoraOptions(r=rank, target_modules=targets))
        == published
    )


def test_a_text_model_needs_no_exclusions():
    assert excluded_modules(look_up_model("Qwen/Qwen3-8B")) is None
    assert excluded_modules(look_up_model("Qwen/Qwen3.5-2B")) is None  # loads without its tower
