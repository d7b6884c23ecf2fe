"""The GPU's branches, as far as a CPU can show them."""

import copy
from types import SimpleNamespace

import pytest
import torch
from transformers.integrations import sdpa_attention

from lora_kit.evaluate.losses import log_probs_of, mean_loss
from lora_kit.evaluate.passes import in_batches
from lora_kit.export.merged_check import quantization_to_fit
from lora_kit.runtime import hardware
from lora_kit.train.fitting import fit_in_memory, longest_rows
from lora_kit.train.recovery import StepDownAndResume
from lora_kit.train.runs import Run
from tests.support.tiny_models import make_tiny_model

pytestmark = pytest.mark.model

# From what takes memory outside torch's allocator: cuBLAS's handle, and kernels loaded on their first call.
OTHERS_OUT_OF_MEMORY = [
    pytest.param(
        RuntimeError,
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        id="cublas",
    ),
    pytest.param(RuntimeError, "Triton Error [CUDA]: out of memory", id="triton"),
    pytest.param(torch.AcceleratorError, "CUDA error: out of memory", id="runtime"),
]


@pytest.mark.parametrize(
    ("capability", "wanted", "overflows", "expected"),
    [
        ((7, 5), "auto", False, torch.float16),
        ((7, 5), "auto", True, torch.float32),
        ((7, 5), "bfloat16", False, torch.float16),
        ((7, 5), "float32", False, torch.float32),
        ((8, 9), "auto", True, torch.bfloat16),
        ((8, 0), "float16", False, torch.float16),
    ],
)
def test_precision_and_attention_follow_the_gpu(capability, wanted, overflows, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="GPU", total_memory=1)
    )
    monkeypatch.setattr(sdpa_attention, "use_gqa_in_sdpa", sdpa_attention.use_gqa_in_sdpa)
    assert hardware.find_device("colab") == "cuda"
    assert hardware.choose_precision(wanted, overflows) == expected
    ampere, keys = capability >= (8, 0), torch.zeros(1, 2, 4, 8)
    assert sdpa_attention.use_gqa_in_sdpa(None, keys, keys) is ampere
    assert hardware.choose_attention("flash_attention_2") == ("flash_attention_2" if ampere else None)


@pytest.fixture
def trainer(tmp_path):
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    rows = [{"input_ids": [5] * size, "labels": [5] * size} for size in [10] * 23 + [50]]
    settings = {
        "per_device_train_batch_size": 6,
        "gradient_accumulation_steps": 2,
        "activation_checkpointing": False,
    }
    config = SFTConfig(
        str(tmp_path), use_cpu=True, bf16=False, pad_to_multiple_of=None, max_steps=1, **settings
    )
    model = str(make_tiny_model(tmp_path / "model", "qwen3"))
    return SFTTrainer(model, config, train_dataset=Dataset.from_list(rows), peft_config=LoraConfig())


def limit_memory(trainer, tokens, error=torch.OutOfMemoryError):
    """Batches over `tokens` run out of memory; checkpointing doubles the room. Returns the batch sizes seen."""
    seen = []

    def check(_, inputs):
        seen.append(len(inputs[0]))
        if inputs[0].numel() > tokens * (2 if trainer.model.is_gradient_checkpointing else 1):
            raise error

    trainer.model.get_input_embeddings().register_forward_pre_hook(check)
    return seen


@pytest.mark.parametrize(
    ("tokens", "expected"), [(300, (6, 2, False)), (160, (3, 4, False)), (30, (1, 12, True))]
)
def test_out_of_memory_steps_down_and_keeps_the_effective_batch(tokens, expected, trainer, capsys):
    seen, args = limit_memory(trainer, tokens), trainer.args
    fit_in_memory(trainer, longest_rows)
    assert (
        args.per_device_train_batch_size,
        args.gradient_accumulation_steps,
        args.activation_checkpointing,
    ) == expected
    assert ("Out of memory" in capsys.readouterr().out) == (expected[0] != 6)
    assert all(weight.grad is None for weight in trainer.model.parameters())
    seen.clear()
    trainer.train()
    assert seen == [expected[0]] * expected[1]


def test_when_nothing_fits_it_says_what_to_change(trainer):
    limit_memory(trainer, 10)
    with pytest.raises(RuntimeError, match="lower the max length"):
        fit_in_memory(trainer, longest_rows)


def test_measuring_steps_down_too():
    def double(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        return [2 * item for item in batch]

    assert in_batches([10, 30, 20] * 3, 1000, double) == [*range(0, 18, 2)]


def test_one_long_row_does_not_pad_a_batch_of_short_ones():
    def batch_sizes(**options):
        return in_batches([10, 60, 12, 50, 9], 1000, lambda batch: [len(batch)] * len(batch), **options)

    assert (batch_sizes(), batch_sizes(max_padding=1)) == ([3, 2, 3, 2, 3], [5] * 5)


@pytest.mark.parametrize(("kind", "message"), OTHERS_OUT_OF_MEMORY)
def test_the_trial_steps_down_whichever_library_runs_out(kind, message, trainer):
    limit_memory(trainer, 160, kind(message))
    fit_in_memory(trainer, longest_rows)
    assert (trainer.args.per_device_train_batch_size, trainer.args.gradient_accumulation_steps) == (3, 4)


@pytest.mark.parametrize(("kind", "message"), OTHERS_OUT_OF_MEMORY)
def test_measuring_hands_back_the_cache_that_another_library_needs(kind, message, monkeypatch):
    cache = ["what torch keeps from earlier batches"]
    monkeypatch.setattr(torch.cuda, "empty_cache", cache.clear)

    def double(batch):
        if cache:
            raise kind(message)
        return [2 * item for item in batch]

    assert in_batches([10] * 9, 1000, double) == [*range(0, 18, 2)]


def test_other_errors_are_not_taken_for_lack_of_memory(trainer):
    error = torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
    seen = limit_memory(trainer, 160, error)
    with pytest.raises(torch.AcceleratorError):
        fit_in_memory(trainer, longest_rows)
    assert seen == [6]

    def fail(batch):
        seen.append(len(batch))
        raise error

    with pytest.raises(torch.AcceleratorError):
        in_batches([10] * 9, 1000, fail)
    assert seen == [6, 9]


@pytest.mark.parametrize(
    ("dtype", "share", "bits"), [(torch.float16, 1, 8), (torch.float16, 2, 4), (torch.float32, 1, 4)]
)
def test_a_merged_model_too_large_for_the_gpu_is_shrunk(dtype, share, bits, tmp_path, monkeypatch, capsys):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(make_tiny_model(tmp_path / "base", "qwen3"), dtype=dtype)
    if dtype == torch.float32:  # Its values may be beyond float16, which 8-bit layers compute in.
        model.model.layers[0].post_attention_layernorm.weight.data *= 1e6
    copy.deepcopy(model).bfloat16().save_pretrained(tmp_path / "merged")
    card = SimpleNamespace(total_memory=model.get_memory_footprint() / share)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    quantization = quantization_to_fit(tmp_path / "merged", "cuda", dtype)
    merged = AutoModelForCausalLM.from_pretrained(
        tmp_path / "merged", dtype=dtype, device_map="cpu", quantization_config=quantization
    )
    for layer in merged.modules():
        layer.support_avx512bf16_for_cpu = False
    rows = [{"input_ids": [*range(5, 25)], "labels": [*range(5, 25)]}]
    with torch.no_grad(), torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        losses = [mean_loss(log_probs_of(each.eval(), rows), rows) for each in (model, merged)]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)
    assert getattr(merged, f"is_loaded_in_{bits}bit")
    assert f"compared in {bits} bits" in capsys.readouterr().out


def train_with_recovery(trainer, run):
    recovery = StepDownAndResume(trainer, run)
    while recovery.pending:
        with recovery:
            trainer.train(resume_from_checkpoint=run.resume_point)


def test_in_mid_run_it_steps_down_as_far_as_it_can_and_then_says_what_to_change(trainer, tmp_path):
    seen, run = limit_memory(trainer, 1), Run(tmp_path)
    run.open("identity")
    trainer.args.activation_checkpointing, trainer.model.get_base_model().tokens_kept = True, 4096
    with pytest.raises(RuntimeError, match="lower the max length"):
        train_with_recovery(trainer, run)
    assert (seen, trainer.model.tokens_kept) == ([6, 6, 3, 1], 0)


def test_one_of_several_processes_leaves_the_step_down_to_the_next_run(trainer, tmp_path, monkeypatch):
    run, args = Run(tmp_path), trainer.args
    run.open("identity")
    monkeypatch.setattr(type(args), "world_size", 2)
    with pytest.raises(RuntimeError, match="less of it, Run all"), StepDownAndResume(trainer, run):
        raise torch.OutOfMemoryError
    args.per_device_train_batch_size, args.gradient_accumulation_steps = 6, 2
    StepDownAndResume(trainer, run)
    assert (args.per_device_train_batch_size, args.gradient_accumulation_steps) == (3, 4)
