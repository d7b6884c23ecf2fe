"""The server's temporary folder, which must not outlive it, however it ends."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PREFIX = "lora-notebook-"
DELETE_AT_END_OF_INPUT = (
    "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
)


class ServerFolder:
    """A second process deletes it once their pipe closes, as it does when the server is killed."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX))
        self._cleaner = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", DELETE_AT_END_OF_INPUT, self.path],
            stdin=subprocess.PIPE,
            start_new_session=True,  # A signal to the server's process group must not reach it.
        )

    def delete(self) -> None:
        self._cleaner.communicate()

    def others(self) -> Iterator[Path]:
        """Those of this user's other servers. A power cut, or the end of a container, leaves one behind."""
        owner = self.path.stat().st_uid
        for path in self.path.parent.glob(f"{PREFIX}*"):
            if path != self.path and not path.is_symlink() and path.stat().st_uid == owner:
                yield path
