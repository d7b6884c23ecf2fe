import os
import sys

import pytest

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="true", GRADIO_ANALYTICS_ENABLED="False")
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # The workers have a core each.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A browser or model test that was skipped has proved nothing, so it counts as failed."""
    report = yield
    if report.skipped and any(item.get_closest_marker(name) for name in ("browser", "model")):
        report.outcome, report.longrepr = "failed", f"Skipped, which this test may not be: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"A whole file was skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def fresh_hub_client():
    """transformers keeps its first client, whose stand-in Hub may have stopped since."""
    if hub := sys.modules.get("transformers.utils.hub"):
        hub._hf_api = None


@pytest.fixture(autouse=True)
def usual_verbosity():
    """A trainer's log_level, and the memory traces, set transformers' verbosity for the whole process."""
    if transformers_logging := sys.modules.get("transformers.utils.logging"):
        transformers_logging.set_verbosity_warning()


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
