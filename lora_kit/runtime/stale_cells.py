"""Stops a cell that would work on what an edit or an interruption has outdated, and names the cell to run again.

A cell is known by a function that it calls or defines. The settings that it depends on are those that its code
reads, so both follow your edits.
"""

import ast
from types import FunctionType

from IPython import get_ipython
from IPython.core.error import InputRejected
from IPython.core.interactiveshell import ExecutionResult

from .own_code import describe_code
from .process import out_of_date

# In the notebook's order, each section with what marks its cell.
SECTIONS = {
    "Check first": {"kit.preflight"},
    "Data": {"kit.split", "dataset.passages"},
    "Write questions": {"kit.write_questions"},
    "Label the other rows": {"kit.label_rows"},
    "Hub repository": {"kit.claim_repository"},
    "Tokens": {"task.prepare"},
    "Rewards": {"def load_rewards"},
    "Model": {"def load_base_model"},
    "Train": {"task.resolve_auto", "kit.start_run", "kit.training_attempts", "kit.save_adapter"},
    "Did it work?": {"kit.report"},
    "A merged model": {"kit.merge_adapter", "kit.merge_classifier", "task.merge"},
}
ORDER = list(SECTIONS)
# Not every notebook has these, and you may load the rows in your own way.
OPTIONAL = {"Data", "Write questions", "Label the other rows", "Hub repository", "Rewards", "A merged model"}
# Calls that only use results, each with the last section that it needs.
NEEDS = {
    "kit.write_model_card": "Did it work?",
    "kit.zip_adapter": "Did it work?",
    "kit.push_folder": "Did it work?",
    "kit.write_gguf": "A merged model",
    "kit.find_adapter": "Train",
    "kit.answer_file": "Model",
    "kit.download_results": "Check first",
}
ROWS = ("train_rows", "eval_rows")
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
        self.running: tuple[str, set[str], bool] | None = None

    def visit_Module(self, cell: ast.Module) -> ast.Module:
        """IPython calls this before it runs a cell."""
        if "kit" not in self.variables:  # The variables were reset, perhaps for another notebook.
            return cell
        nodes = list(ast.walk(cell))
        marks = {f"def {node.name}" for node in nodes if isinstance(node, ast.FunctionDef)}
        marks |= {
            f"{getattr(node.value, 'id', '')}.{node.attr}"
            for node in nodes
            if isinstance(node, ast.Attribute)
        }
        if sections := [name for name in ORDER if SECTIONS[name] & marks]:
            self.begin(sections[-1], nodes, marks)
        elif needs := [ORDER.index(NEEDS[name]) for name in marks & NEEDS.keys()]:
            # The saved adapter can be loaded without training.
            self.check(
                ORDER[: max(needs) + 1], OPTIONAL | ({"Train"} if "kit.find_adapter" in marks else set())
            )
        return cell

    def begin(self, section: str, nodes: list[ast.AST], marks: set[str]) -> None:
        at, trains = ORDER.index(section), section == "Train"
        self.check(ORDER[:at], OPTIONAL)
        if at < ORDER.index("Train"):
            self.begun.discard("Train")
        self.begun.add(section)
        self.finished -= set(ORDER[at:])
        if not trains or "task.resolve_auto" in marks:  # “Train” may have been split into several cells.
            self.settings[section] = {}
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        watched = {name for name in names if name.isupper()}
        if not trains:  # So that a new learning rate needs no new model. The task checks max_length.
            watched.discard("TRAINING")
        if any(getattr(node, "value", None) == "report_to" for node in nodes):
            watched.add(TRACKERS)
        watched.update({"Tokens": ROWS, "Rewards": ("load_rewards",)}.get(section, ()))
        self.running = section, watched, not trains or "kit.save_adapter" in marks

    def end(self, result: ExecutionResult) -> None:
        """IPython calls this after it has run a cell."""
        if self.running and result.success:
            section, watched, is_last = self.running
            self.settings.setdefault(section, {}).update({name: self.fingerprint(name) for name in watched})
            if is_last:
                self.finished.add(section)
        self.running = None

    def fingerprint(self, name: str) -> int:
        value = self.variables.get("TRAINING" if name == TRACKERS else name)
        if name in ROWS and isinstance(value, list):  # Reading every row would take seconds.
            return hash(tuple(map(id, value)))
        if name == TRACKERS and isinstance(value, dict):
            return hash(repr(value.get("report_to")))
        return hash(repr(describe_code(value) if isinstance(value, FunctionType) else value))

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
