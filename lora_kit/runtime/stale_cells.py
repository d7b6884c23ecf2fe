"""Stops a cell that would work on what an edit or an interruption has outdated, and names the cell to run again.

A cell is known by a variable that it sets or a function that it calls. The settings that it depends on are those
that its code reads, so both follow your edits.
"""

import ast
import symtable
from types import FunctionType

from IPython import get_ipython
from IPython.core.error import InputRejected
from IPython.core.interactiveshell import ExecutionResult

from .process import out_of_date

# In the notebook's order, each section with the variables that its cell sets.
SECTIONS = {
    "Check first": {"env"},
    "Data": {"train_rows", "passages"},
    "Write questions": {"questions_file"},
    "Hub repository": {"repository", "checkpoint_repository"},
    "Tokens": {"task"},
    "Rewards": {"load_rewards"},
    "Model": {"load_base_model"},
    "Train": {"run"},
    "Did it work?": {"report"},
    "A merged model": {"merged"},
}
ORDER = list(SECTIONS)
OPTIONAL = {"Write questions", "Hub repository", "Rewards", "A merged model"}  # Not every notebook has these.
# Functions that only use results, each with the last section that it needs.
NEEDS = {
    "write_model_card": "Did it work?",
    "zip_adapter": "Did it work?",
    "push_folder": "Did it work?",
    "write_ollama_folder": "A merged model",
    "find_adapter": "Train",
    "answer_file": "Model",
    "download_results": "Check first",
}
TRACKERS = "TRAINING.REPORT_TO"  # The one entry that a section above “Train” depends on.


class StaleCellError(InputRejected):
    def _render_traceback_(self) -> list[str]:
        return [str(self)]


class CellGuard(ast.NodeTransformer):
    def __init__(self, variables: dict[str, object]) -> None:
        self.variables = variables
        self.begun: set[str] = set()
        self.finished: set[str] = set()
        self.settings: dict[str, dict[str, int]] = {}  # By section, a hash of each setting that it read.
        self.running: tuple[str, set[str]] | None = None

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        """IPython calls this before it runs a cell."""
        try:
            symbols = symtable.symtable(ast.unparse(cell), "cell", "exec").get_symbols()
        except SyntaxError:
            return cell
        assigned = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
        calls = [node.func for node in ast.walk(cell) if isinstance(node, ast.Call)]
        called = {ast.unparse(function).removeprefix("kit.") for function in calls}
        if sections := [name for name in ORDER if SECTIONS[name] & assigned]:
            self.begin(sections[-1], cell)
        elif needs := [ORDER.index(NEEDS[name]) for name in called & NEEDS.keys()]:
            # A new runtime loads the saved adapter without training.
            self.check(ORDER[: max(needs) + 1], OPTIONAL | ({"Train"} if "find_adapter" in called else set()))
        return cell

    def begin(self, section: str, cell: ast.Module) -> None:
        at = ORDER.index(section)
        self.check(ORDER[:at], OPTIONAL)
        self.begun.add(section)
        self.finished -= set(ORDER[at:])
        for later in ORDER[at + 1 :]:
            self.settings.pop(later, None)
        names = {node.id for node in ast.walk(cell) if isinstance(node, ast.Name)}
        if section != "Train":  # So that a new learning rate needs no new model. The task checks max_length.
            names.discard("TRAINING")
        if any(getattr(node, "value", None) == "report_to" for node in ast.walk(cell)):
            names.add(TRACKERS)
        self.running = section, names

    def end(self, result: ExecutionResult) -> None:
        """IPython calls this after it has run a cell."""
        if self.running and result.success:
            section, names = self.running
            read = {name: self.fingerprint(name) for name in names if self.is_setting(name)}
            self.settings[section] = self.settings.get(section, {}) | read
            self.finished.add(section)
        self.running = None

    def is_setting(self, name: str) -> bool:
        """A function of yours is one too, such as a reward."""
        value = self.variables.get(name)
        return name.isupper() or (isinstance(value, FunctionType) and value.__globals__ is self.variables)

    def fingerprint(self, name: str) -> int:
        value = self.variables.get("TRAINING" if name == TRACKERS else name)
        return hash(repr(value.get("report_to") if name == TRACKERS and isinstance(value, dict) else value))

    def check(self, sections: list[str], optional: set[str]) -> None:
        for section in (name for name in sections if name in self.begun or name not in optional):
            read = self.settings.get(section, {})
            if section not in self.finished or any(self.fingerprint(name) != read[name] for name in read):
                raise StaleCellError(out_of_date(section))
        if sections and (claim := getattr(self.variables.get("env"), "claim", None)):
            try:
                claim.check()
            except RuntimeError as error:  # IPython would drop the guard over any other kind.
                raise StaleCellError(error) from None


def guard_cells() -> None:
    """From now on, a cell whose inputs are out of date stops before it runs."""
    if not (shell := get_ipython()):
        return
    for earlier in [each for each in shell.ast_transformers if type(each).__module__ == __name__]:
        shell.ast_transformers.remove(earlier)
        shell.events.unregister("post_run_cell", earlier.end)
    shell.ast_transformers.append(guard := CellGuard(shell.user_ns))
    shell.events.register("post_run_cell", guard.end)
