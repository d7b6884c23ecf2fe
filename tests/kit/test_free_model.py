"""Letting go of a model, wherever the garbage collector happens to list it."""

import gc
import weakref

import pytest
import torch

from lora_kit.train.models import free_model

pytestmark = pytest.mark.model


def test_the_model_is_freed_when_it_is_the_collector_s_last_object(monkeypatch):
    variables = {"model": torch.nn.Linear(2, 2)}
    variables["model"].cycle = [variables["model"]]
    alive = weakref.ref(variables["model"])
    monkeypatch.setattr(gc, "get_objects", lambda: [ValueError(), alive()])
    free_model(variables)
    assert alive() is None
