"""Keeps a cell from working on what an edit or an interruption has outdated."""

from collections.abc import Callable


class Sections:
    """Which of the notebook's sections have run to their end, and on which settings."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self.ran: list[tuple[Callable[[], object], str]] = []

    def done(self, name: str, settings: Callable[[], object] = tuple) -> None:
        """The sections below must now run again."""
        if len(self.ran) >= (at := self.names.index(name)):
            self.ran[at:] = [(settings, repr(settings()))]

    def check(self, last: str, settings: bool = True) -> None:
        """Stop unless each section up to `last` has run since those above it, and since its `settings` changed."""
        for at, name in enumerate(self.names[: self.names.index(last) + 1]):
            if at >= len(self.ran) or (settings and repr(self.ran[at][0]()) != self.ran[at][1]):
                raise RuntimeError(f"Run the cell under “{name}” again, and those below: it is out of date.")

    def redo(self, name: str) -> None:
        self.check(self.names[self.names.index(name) - 1])
        del self.ran[self.names.index(name) :]
