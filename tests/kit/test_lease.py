"""The claim on a folder on Drive, on a mount that has only plain writes."""

import _thread
import os
import threading

import pytest

from lora_kit.train import lease
from lora_kit.train.lease import Lease

# As filelock 4.7.0 wrote it, for notebooks of the last release.
FILELOCK_MARKER = (
    b"filelock/2\npid=11340\nhost=runtime\nmode=lease\ntoken=fbd8117d10fb31e8a2c3f71a44184503\nduration=60.0\n"
    b"start=2953753205160968658008470832648820064628869352313699009820\n"
)


@pytest.fixture(autouse=True)
def interrupted(monkeypatch):
    def refuse(*_, **__):
        raise OSError(22, "Invalid argument")

    for name in ("rename", "replace", "link", "symlink", "utime"):
        monkeypatch.setattr(os, name, refuse)
    monkeypatch.setattr("ctypes.CDLL", refuse)  # The only way to renameat2.
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.1)
    monkeypatch.setattr(_thread, "interrupt_main", (event := threading.Event()).set)
    return event


@pytest.mark.parametrize("left", [b"", b"0123abcd 17", FILELOCK_MARKER], ids=["empty", "dead", "filelock"])
def test_a_dead_runtimes_marker_runs_out_and_a_released_lease_leaves_none(left, tmp_path):
    (tmp_path / ".lease").write_bytes(left)
    held = Lease(tmp_path)
    held.check()
    assert (tmp_path / ".lease").read_bytes() != left
    held.release()
    assert list(tmp_path.iterdir()) == []


def test_a_living_holder_keeps_others_out(tmp_path, monkeypatch):
    first = Lease(tmp_path)
    first.name = "in another runtime"
    monkeypatch.setattr(lease, "LEASE_SECONDS", 10)  # The wait ends at the first beat that it sees.
    with pytest.raises(RuntimeError, match="in use by another notebook"):
        Lease(tmp_path)
    first.check()
    first.release()


def test_the_same_runtime_takes_its_folder_again_without_waiting(tmp_path, capsys, interrupted):
    first, second = Lease(tmp_path), Lease(tmp_path)
    second.release()
    assert not (first.is_alive() or interrupted.is_set() or capsys.readouterr().out)


@pytest.mark.parametrize("marker", [b"another 1", None], ids=["taken", "taken and released"])
def test_a_holder_that_has_lost_its_lease_stops(marker, tmp_path, interrupted, monkeypatch):
    monkeypatch.setattr(Lease, "start", lambda _: None)  # Its runtime is frozen.
    held, path = Lease(tmp_path), tmp_path / ".lease"
    path.write_bytes(marker) if marker else path.unlink()
    threading.Thread.start(held)
    assert interrupted.wait(30)
    with pytest.raises(RuntimeError, match="lost its claim"):
        held.check()
    held.release()
    assert (path.read_bytes() if path.exists() else None) == marker
