"""Keeps the first release's modules and names working. Nothing else in the package uses them.

`moved.txt` lists each released module that changed, with the module that holds its names now: the same code in
its new place, or a module of this folder that adapts old arguments.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

PACKAGE = __name__.rpartition(".")[0]
_LINES = Path(__file__).with_name("moved.txt").read_text(encoding="utf-8").splitlines()
MOVED = {
    f"{PACKAGE}.{old}": f"{PACKAGE}.{new}"
    for old, new in (line.split() for line in _LINES if line and not line.startswith("#"))
}


class _Alias(Loader):
    """The old name gives the new module itself, so that patching one patches both."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


class _Fallback(Loader):
    """The name is still in use. What its module no longer has is looked up in the other, when asked for."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader

    def exec_module(self, module: ModuleType) -> None:
        def look_up(name: str) -> object:
            if name == "__all__":  # For `import *`.
                names = {*vars(module), *vars(import_module(MOVED[module.__name__]))}
                return sorted(each for each in names if not each.startswith("_"))
            is_submodule = PathFinder.find_spec(name, vars(module).get("__path__", []))
            if name.startswith("__") or is_submodule:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return getattr(import_module(MOVED[module.__name__]), name)

        module.__loader__ = self.loader
        self.loader.exec_module(module)
        vars(module)["__getattr__"] = look_up


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return ModuleSpec(name, _Alias())
        spec.loader = _Fallback(spec.loader)
        return spec


sys.meta_path.insert(0, _Finder())
