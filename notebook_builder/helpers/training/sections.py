"""Keeps a cell from working on what an edit or an interruption has outdated."""

from collections.abc import Callable


class Sections:
    """Which of the notebook's sections have run to their end, and on which settings."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self.ran: dict[str, tuple[Callable[[], object], str]] = {}

    def done(self, name: str, settings: Callable[[], object] = tuple) -> None:
        self.forget(name)
        self.ran[name] = settings, repr(settings())

    def forget(self, name: str) -> None:
        """This section and those below it must run again."""
        for each in self.names[self.names.index(name) :]:
            self.ran.pop(each, None)

    def check(self, last: str) -> None:
        """Stop unless each section up to `last` has run since its settings changed."""
        for name in self.names[: self.names.index(last) + 1]:
            if name not in self.ran or repr(self.ran[name][0]()) != self.ran[name][1]:
                cause = "its settings have changed" if name in self.ran else "it is unfinished or out of date"
                raise RuntimeError(f"Run the cell under “{name}” again, and those below it: {cause}.")
