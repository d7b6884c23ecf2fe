from dataclasses import replace

import pytest

from benchmarks.trace_memory_published import QLORA, SPEEDS, T4, tokens_per_second
from notebook_builder.catalog.gpus import look_up_gpu
from notebook_builder.catalog.models import look_up_model
from notebook_builder.plan.duration import answers_at_once, estimate_minutes

QWEN = look_up_model("Qwen/Qwen3-8B")


@pytest.mark.parametrize(("name", "config", "gpu", "run", "speed"), SPEEDS)
def test_published_speeds(name, config, gpu, run, speed):
    slow, fast = tokens_per_second(config, gpu, run)
    compiled = run.packing  # torchtune's runs, which torch.compile makes faster than the notebook's
    assert fast < speed < 2.5 * fast if compiled else slow < speed < fast


def test_what_takes_longer():
    def least(gpu=T4, tokens=1e6, **changes):
        return estimate_minutes(QWEN, gpu, replace(QLORA, **changes), tokens)[0]

    assert least(tokens=2e6) == pytest.approx(2 * least())
    assert (
        least(activation_checkpointing=False) < least() < least(quantization="8bit") < least(dtype="float32")
    )
    assert least(look_up_gpu("H100")) < least(look_up_gpu("L4")) < least() < least(look_up_gpu("cpu"))
    assert least(batch_size=1, length=16) > least()


def test_a_batch_of_answers_follows_the_free_memory():
    assert answers_at_once(QWEN, T4, QLORA, 4000) < 32 < answers_at_once(QWEN, T4, QLORA, 150) < 512
    assert answers_at_once(QWEN, look_up_gpu("H100"), QLORA, 150) == 512
    assert answers_at_once(QWEN, T4, replace(QLORA, quantization="none"), 150) == 1
