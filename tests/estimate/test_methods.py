"""What the stored traces do not show: other models on the GPU, several GPUs, and time."""

from dataclasses import replace

import pytest

from notebook_builder.catalog.model_facts import GIB
from notebook_builder.catalog.models import catalog_models, look_up_model
from notebook_builder.plan.duration import estimate_minutes
from notebook_builder.plan.memory.estimate import estimate_memory
from notebook_builder.plan.memory.weights import sharded_bytes
from notebook_builder.recipe import LoraOptions
from notebook_builder.tasks import find_task
from tests.estimate.test_memory import QWEN, RUN, SMALL, T4

GRPO = {"method": "grpo", "rollouts": 16, "answer_length": 256}
RUNS = [
    {"method": "dpo", "reference": True},
    {"method": "kto", "reference": True, "batch_size": 2},
    {"method": "reward", "generation_batch": 0},
    GRPO | {"reward_model_parameters": 67_000_000},
    GRPO | {"rollouts": 0, "vllm_share": 0.3, "answer_length": 4096},
    {"processes": 2, "sharded": True},
    {"lora": LoraOptions(top_layers=1), "activation_checkpointing": False},
]


def run_of(model, method="sft", **changes):
    return replace(RUN, cost=find_task(method, model).cost, **changes)


def memory(model=QWEN, **changes):
    return estimate_memory(model, T4, run_of(model, **changes))


def minutes(tokens=1e6, decode_steps=0, **changes):
    return estimate_minutes(QWEN, T4, run_of(QWEN, **changes), tokens, decode_steps)


@pytest.mark.parametrize("model", catalog_models(), ids=lambda model: model.id)
def test_every_kind_of_run_adds_up_and_grows_with_its_length(model):
    for changes in RUNS[-1:] if model.seq2seq else RUNS:
        estimates = [memory(model, **changes, length=length) for length in (1, 64, 512, 4096)]
        sizes = [estimate.peak_gib for estimate in estimates]
        assert sizes == sorted(sizes)
        for estimate in estimates:
            assert min(estimate.parts.values()) >= 0
            assert sum(estimate.parts.values()) == pytest.approx(estimate.peak_gib)
            assert estimate.peak_gib - estimate.parts["Overhead"] == pytest.approx(estimate.allocated_gib)
        least, most = estimate_minutes(model, T4, run_of(model, **changes), 1e5, 10)
        assert 0 < least < most


def test_a_reward_model_and_vllm_take_their_room():
    plain = memory(**GRPO)
    assert not {"Reward model", "vLLM"} & set(plain.parts)
    judged = memory(**GRPO, reward_model_parameters=GIB)
    assert judged.parts["Reward model"] == 2 and judged.peak_gib > plain.peak_gib + 2
    shared = memory(**GRPO, vllm_share=0.5)
    assert shared.peak_gib - plain.peak_gib == pytest.approx(T4.capacity_gib / 2)
    assert plain.fits and not shared.fits


def test_a_reward_model_needs_room_to_work():
    model, short = look_up_model("Qwen/Qwen3-0.6B"), GRPO | {"length": 16, "generation_batch": 0}
    judged = memory(model, **short, reward_model_parameters=8 * 10**9)
    assert judged.parts["Evaluation and generation"] > 0.5
    assert memory(model, **short).parts["Evaluation and generation"] == 0


def test_an_answer_of_unknown_length_is_the_worst_case():
    t5 = look_up_model("google/flan-t5-base")
    for model, changes in ((QWEN, GRPO), (t5, {"activation_checkpointing": False}), (t5, {})):
        unknown, *known = (
            memory(model, **changes | {"answer_length": n}).peak_gib for n in (0, 1, 512, 1023)
        )
        assert unknown >= max(known) and unknown > min(known)


def test_ddp_adds_a_copy_of_the_gradients_and_momentum_another():
    one, several = memory(), memory(processes=4)
    assert several.allocated_gib - one.allocated_gib == pytest.approx(one.parts["Gradients"])
    assert memory(optim="sgd", sgd_momentum=True).parts["Optimizer"] == one.parts["Gradients"]


def test_fsdp_lets_two_t4s_hold_what_one_cannot():
    two, many = (memory(quantization="none", processes=n, sharded=True) for n in (2, 64))
    assert two.fits and not memory(quantization="none", processes=2).fits
    embeddings = 2 * 2 * QWEN.architecture.vocab_size * QWEN.architecture.hidden_size / GIB
    assert embeddings < many.parts["Weights"] < two.parts["Weights"]


@pytest.mark.model
def test_fsdp_divides_the_weights_inside_the_layers(tmp_path):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

    AutoModelForCausalLM.from_config(AutoConfig.for_model(**SMALL)).save_pretrained(tmp_path)
    settings = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_use_double_quant=True)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float16, quantization_config=settings)
    real = sum(weight.nbytes for weight in model.model.layers.parameters())
    assert sharded_bytes(look_up_model(str(tmp_path)), RUN) == pytest.approx(real)


def test_what_a_method_does_to_the_time():
    ordered = [
        minutes(method="reward"),
        minutes(),
        minutes(method="dpo", reference=True),
        minutes(method="kto", reference=True),
    ]
    assert ordered == sorted(set(ordered))
    assert minutes(**GRPO) < minutes(**GRPO, reward_model_parameters=10**9)
    with_vllm = minutes(decode_steps=10_000, **GRPO | {"rollouts": 0, "vllm_share": 0.3})
    assert minutes(**GRPO) < with_vllm < minutes(decode_steps=10_000, **GRPO)


def test_top_layers_save_time_only_without_checkpointing():
    top, plain = {"lora": LoraOptions(top_layers=4)}, {"activation_checkpointing": False}
    assert minutes(**top, **plain) < minutes(**plain)
    assert minutes(**top) == minutes()


def test_two_gpus_are_less_than_twice_as_fast_and_fsdp_is_slower():
    for one, ddp, fsdp in zip(
        minutes(), minutes(processes=2), minutes(processes=2, sharded=True), strict=True
    ):
        assert one / 2 < ddp < fsdp < one
