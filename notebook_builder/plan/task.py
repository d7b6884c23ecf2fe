"""The Task type: one kind of training, and the one home of all that is particular to it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ..catalog.model_facts import ModelFacts
from ..catalog.trainer_fields import trainer_fields
from ..data.encoding import TaskEncoder
from ..data.records import DataNeeds
from ..data.report import DataFacts
from ..recipe import Problem, Recipe
from .draft import Draft
from .memory.run_shape import TaskCost
from .workload import Workload

Check = Callable[[Draft], Iterable[Problem]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """Each file of `tasks/` declares one as TASK, and `tasks.find_task` chooses among them."""

    name: str  # Of its file and of its template.
    method: str  # The recipe's word for it, which several tasks may share.
    config: str  # The class of its trainer's arguments, against which `extra` is checked.
    needs: DataNeeds | Callable[[Recipe, ModelFacts | None], DataNeeds]
    encoder: TaskEncoder
    workload: Callable[[DataFacts, Recipe], Workload]
    cost: TaskCost
    checks: tuple[Check, ...]
    speedups: tuple[str, ...] = ()  # Those of `training.speedups` that its template can use.
    fixed: Mapping[str, object] = field(default_factory=dict)  # Its rows are read with these option values.
    as_trained: Callable[[ModelFacts, Recipe, Workload], ModelFacts] = lambda model, recipe, workload: model
    preview_note: str = ""  # What the model learns from the row that the page shows.

    @property
    def packs(self) -> bool:
        """Whether its trainer can put several rows in one sequence."""
        return "packing" in trainer_fields(self.config)
