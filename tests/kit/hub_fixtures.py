"""Fixtures shared by the tests of the helpers that talk to the Hub."""

import os
import sys
from contextlib import ExitStack
from unittest import mock

import pytest
from huggingface_hub import constants

from tests.support.hosted import StandInPlatform
from tests.support.hub import StandInHub


@pytest.fixture(name="hub")
def hub_fixture(tmp_path):
    # The helpers set variables and a constant of their own, which must not outlive the test.
    with mock.patch.dict(os.environ), pytest.MonkeyPatch.context() as patch, StandInHub() as hub:
        patch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
        for name in ("COLAB_RELEASE_TAG", "KAGGLE_KERNEL_RUN_TYPE"):
            patch.delenv(name, raising=False)
        patch.delitem(sys.modules, "google.colab", raising=False)
        hub.connect(patch, tmp_path / "cache")
        hub.add_user("ada", "hf_ada", approved=["org/gated"], orgs=["lab"])
        hub.add_user("ada", "hf_ada_read", write=False, approved=["org/gated"])
        hub.add_user("bob", "hf_bob")
        yield hub
        assert hub.outside_requests == []


@pytest.fixture(name="enter_platform")
def enter_platform_fixture(hub, tmp_path):
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:

        def enter(name, secrets=None, consent=True):
            platform = StandInPlatform(tmp_path / name, name, secrets, consent)
            return stack.enter_context(platform.entered(patch))

        yield enter
