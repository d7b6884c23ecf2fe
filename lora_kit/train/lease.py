"""One notebook at a time in a folder on Drive, which has no locks and cannot swap two files."""

import _thread
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from .output_folder import IN_USE

LEASE_SECONDS = 60
LEASE_LOST = (
    "This notebook has lost its claim on {}, and has stopped so as not to overwrite another's run. "
    "End the other notebook's runtime, or set another OUTPUT_DIR. Then Run all."
)


def read_marker(path: Path) -> tuple[bytes, int] | None:
    try:
        return path.read_bytes(), path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def wait_until_free(marker: Path) -> None:
    """A marker that stays the same has no living holder, whatever it holds. No two clocks are compared."""
    if not (first := read_marker(marker)):
        return
    print(f"Another runtime has used {marker.parent}. Seeing for {LEASE_SECONDS} seconds if it still lives.")
    for _ in range(30):
        time.sleep(LEASE_SECONDS / 30)
        if not (current := read_marker(marker)):
            return
        if current != first:
            raise RuntimeError(IN_USE.format(marker.parent))


class Lease(threading.Thread):
    """Takes the folder, and keeps it by a heartbeat: a marker file that it writes again and again."""

    def __init__(self, folder: Path) -> None:
        super().__init__(name="lease", daemon=True)
        self.marker, self.owner = folder / ".lease", uuid.uuid4().hex.encode()
        self.interval, self.stopped = LEASE_SECONDS / 6, threading.Event()
        for thread in threading.enumerate():  # By name: each Run all imports the library anew.
            if thread.name == self.name and (release := getattr(thread, "release", None)):
                release()
        folder.mkdir(parents=True, exist_ok=True)
        wait_until_free(self.marker)
        self.beats = 0
        self.beat()
        self.start()

    def beat(self) -> None:
        self.beats += 1
        self.marker.write_bytes(
            b"%b %d" % (self.owner, self.beats)
        )  # Drive uploads a file once it is closed.

    def is_lost(self) -> bool:
        try:
            content = self.marker.read_bytes()
        except OSError as error:  # Other errors of Drive's pass.
            return isinstance(error, FileNotFoundError)
        return bool(content) and not content.startswith(self.owner)  # It is empty while it is written.

    def run(self) -> None:
        while not self.stopped.wait(self.interval):
            if self.is_lost():
                print(LEASE_LOST.format(self.marker.parent))
                _thread.interrupt_main()  # Stops whichever cell is running.
                return
            with suppress(OSError):
                self.beat()

    def check(self) -> None:
        if self.is_lost():
            self.stopped.set()
            raise RuntimeError(LEASE_LOST.format(self.marker.parent))

    def release(self) -> None:
        self.stopped.set()
        self.join()
        if not self.is_lost():
            self.marker.unlink(missing_ok=True)
