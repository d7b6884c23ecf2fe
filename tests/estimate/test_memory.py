from dataclasses import replace

import pytest

from benchmarks.trace_memory import GROUPS, ratios, read_traces
from benchmarks.trace_memory_cases import CONFIGS, Case
from benchmarks.trace_memory_published import LOADED, PEAKS, loaded_gib
from notebook_builder.catalog.gpus import look_up_gpu
from notebook_builder.catalog.model_facts import GIB, facts_from_config, guess_facts
from notebook_builder.catalog.models import catalog_models, look_up_model
from notebook_builder.plan.memory.estimate import estimate_memory
from notebook_builder.plan.memory.run_shape import RunShape
from notebook_builder.recipe import LoraOptions
from notebook_builder.tasks import find_task

T4 = look_up_gpu("T4")
RUN = RunShape(
    "4bit",
    True,
    "float16",
    LoraOptions(),
    "adamw_torch_fused",
    1,
    1024,
    True,
    False,
    "sdpa",
    4,
    1024,
    find_task("sft").cost,
)
QWEN = look_up_model("Qwen/Qwen3-8B")
SMALL = CONFIGS["Qwen/Qwen3-0.6B"] | {
    "hidden_size": 256,
    "intermediate_size": 1024,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 1000,
}


def allocated(model=QWEN, **changes):
    return estimate_memory(model, T4, replace(RUN, **changes)).allocated_gib


def stored(group):
    return [ratios(case, gib)[0] for name, case, gib in read_traces() if name == group]


def test_the_stored_traces_are_of_the_benchmarks_cases():
    traced = [(group, case.model, case.run) for group, case, _ in read_traces()]
    assert traced == [(group, case.model, case.run) for group, cases in GROUPS.items() for case in cases]


@pytest.mark.parametrize("group", ["chosen", "random", "methods", "random methods", "speed-ups"])
def test_nine_in_ten_are_within_10_percent_of_the_trace_and_none_is_15_under(group):
    found = stored(group)
    assert sum(0.9 <= ratio <= 1.1 for ratio in found) >= 0.9 * len(found) > 0
    assert min(found) >= 0.85


def test_an_architecture_that_is_not_modelled_gets_a_high_figure():
    assert min(stored("not modelled")) >= 1
    assert not estimate_memory(GROUPS["not modelled"][0].facts, T4, RUN).modelled


@pytest.mark.parametrize(
    "model", [m for m in catalog_models() if m.modelled and not m.moe], ids=lambda m: m.id
)
def test_a_guess_from_the_size_alone_is_not_far_under(model):
    if model.model_type != "gemma4":  # half of which is embeddings, which stay unquantized
        guess = guess_facts(model.id, model.model_type, model.total_parameters)
        assert allocated(guess) > 0.9 * allocated(model)


@pytest.mark.parametrize("model", catalog_models(), ids=lambda model: model.id)
def test_what_fits_a_t4(model):
    run = replace(RUN, attention="eager" if model.needs_eager else "sdpa", cost=find_task("sft", model).cost)
    estimate = estimate_memory(model, T4, run)
    assert sum(estimate.parts.values()) == pytest.approx(estimate.peak_gib)
    assert min(estimate.parts.values()) >= 0
    assert estimate.peak_gib - estimate.parts["Overhead"] == pytest.approx(estimate.allocated_gib)
    if not (model.moe or model.fp16_overflow):
        assert estimate.fits
    if model.total_parameters > 8e9:
        assert not estimate_memory(model, T4, replace(run, quantization="none")).fits


def test_the_cpu_always_fits():
    assert estimate_memory(QWEN, look_up_gpu("cpu"), replace(RUN, quantization="none", dtype="float32")).fits


@pytest.mark.parametrize("checkpointing", [True, False])
@pytest.mark.parametrize("model", catalog_models(), ids=lambda model: model.id)
def test_more_tokens_never_need_less(model, checkpointing):
    shapes = [(1, 8), (1, 256), (1, 1024), (2, 1024), (2, 4096), (8, 4096)]
    sizes = [
        allocated(model, batch_size=b, length=n, activation_checkpointing=checkpointing) for b, n in shapes
    ]
    assert sizes == sorted(sizes)


def test_optimizers_and_attention_are_in_order():
    optimizers = ["sgd", "adafactor", "paged_adamw_8bit", "paged_adamw_32bit", "adamw_torch"]
    sizes = [allocated(optim=optim, lora=LoraOptions(r=128), generation_batch=0) for optim in optimizers]
    assert sizes == sorted(set(sizes))
    sizes = [
        allocated(attention=a, packing=True, length=8192) for a in ("flash_attention_2", "sdpa", "eager")
    ]
    assert sizes == sorted(set(sizes))


def test_experts_stay_unquantized():
    model = facts_from_config("moe", CONFIGS["OLMoE-7B"])
    assert allocated(model) > 0.95 * allocated(model, quantization="none")


def test_a_prequantized_model_weighs_what_its_files_do():
    config = CONFIGS["Qwen/Qwen3-8B"] | {"quantization_config": {"load_in_4bit": True}}
    assert allocated(facts_from_config("all", config), quantization="none") == allocated()
    partly = facts_from_config("partly", config, stored_bytes=7 * GIB)
    assert estimate_memory(partly, T4, RUN).parts["Weights"] == pytest.approx(7)


def test_against_published_runs():
    for _, config, run, reserved in LOADED:
        assert 0 <= reserved - loaded_gib(config, run) < 0.6
    for _, config, run, peak in PEAKS:  # these were compiled, which needs less
        assert (
            1 <= estimate_memory(facts_from_config("published", config), T4, run).allocated_gib / peak < 1.25
        )


@pytest.mark.model
@pytest.mark.parametrize(("mode", "double"), [("4bit", True), ("4bit", False), ("8bit", False)])
def test_weights_against_a_really_quantized_model(tmp_path, mode, double):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig

    config = SMALL | {
        "hidden_size": 1024,
        "num_attention_heads": 8,
        "num_key_value_heads": 8,
        "num_hidden_layers": 1,
    }
    AutoModelForCausalLM.from_config(AutoConfig.for_model(**config)).save_pretrained(tmp_path)
    settings = BitsAndBytesConfig(**{f"load_in_{mode}": True}, bnb_4bit_use_double_quant=double)
    model = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=torch.float16, quantization_config=settings)
    # With the scales, and with the tied head once.
    real = sum(tensor.nbytes for tensor in {t.data_ptr(): t for t in model.state_dict().values()}.values())
    run = replace(RUN, quantization=mode, double_quant=double)
    estimate = estimate_memory(look_up_model(str(tmp_path)), T4, run)
    assert estimate.parts["Weights"] * GIB == pytest.approx(real, rel=0.005)


@pytest.mark.model
@pytest.mark.parametrize(
    "case",
    [
        Case("Qwen/Qwen3-1.7B", 3, 1000, checkpointing=False, packing=True),
        Case("Qwen/Qwen3-1.7B", 2, 700, checkpointing=False, method="dpo"),
        Case("Qwen/Qwen3-1.7B", 2, 700, checkpointing=True, method="grpo", rollouts=16, answer=2),
    ],
    ids=lambda case: case.method,
)
def test_a_live_trace(case):
    from benchmarks.trace_memory_run import trace

    config = case.config | {"num_hidden_layers": 3}
    gib = trace(config, case.run)
    estimate = estimate_memory(facts_from_config("shallow", config), T4, case.run)
    assert estimate.parts["Weights"] == pytest.approx(gib["weights"], rel=0.01)
    assert estimate.allocated_gib == pytest.approx(max(gib.values()), rel=0.05)


@pytest.mark.model
def test_skipping_the_arithmetic_changes_no_count():
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    from benchmarks.trace_memory_tensors import LiveBytes

    def peak(compute):
        with LiveBytes(compute) as counter:
            model = AutoModelForCausalLM.from_config(
                AutoConfig.for_model(**SMALL), attn_implementation="eager"
            )
            ids = torch.ones(2, 128, dtype=torch.long)
            model(ids, labels=ids).loss.backward()
        return counter.peak

    assert (
        peak(compute=False) == peak(compute=True) > 2 * 4 * facts_from_config("small", SMALL).total_parameters
    )
