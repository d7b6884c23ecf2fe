from typing import get_args

import pytest

from notebook_builder.catalog.gpus import catalog_gpus, look_up_gpu
from notebook_builder.recipe import HardwareOptions


def test_every_choice_in_the_form_is_in_the_catalog():
    names = get_args(get_args(HardwareOptions.model_fields["gpu"].annotation)[0])
    assert [look_up_gpu(name) for name in names] == list(catalog_gpus())


@pytest.mark.parametrize(("name", "bf16"), [("T4", False), ("2xT4", False), ("L4", True), ("cpu", False)])
def test_bf16_needs_compute_capability_8(name, bf16):
    assert look_up_gpu(name).bf16 is bf16


def test_two_t4s_are_planned_as_one():
    assert look_up_gpu("2xT4").capacity_gib == look_up_gpu("T4").capacity_gib


def test_a_card_given_by_size():
    gpu = look_up_gpu(11.5)
    assert (gpu.name, gpu.capacity_gib, gpu.colab_type, gpu.is_cpu) == ("11.5 GiB GPU", 11.5, None, False)
