"""The Task type: one kind of training, and the one home of all that is particular to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # The layers above call a task's functions with their own types.
    from lora_kit.evaluate.metric import Metric

    from .catalog.model_facts import ModelFacts
    from .data.encoding import TaskEncoder
    from .data.records import Shape, Source
    from .data.report import DataFacts
    from .plan.memory.run_shape import TaskCost
    from .plan.plan import Plan
    from .plan.workload import Step, Workload
    from .recipe import Problem, Recipe

Feature = Literal[
    "adapter_on_head",
    "checkpointing_without_rng_state",
    "dispatch_batches",
    "flash_attention_2",
    "fsdp",
    "ollama",
    "split_batches",
]


@dataclass(frozen=True, eq=False, kw_only=True)
class Task:
    """Each file of `tasks/` declares one as TASK. It is looked up once, and the Plan holds it."""

    name: str
    method: str  # The recipe's word for it. Tasks that share one differ in the models that they claim.
    claims: Callable[[ModelFacts], bool] | None = None  # None: any model that no other task claims.
    also_takes: Callable[[ModelFacts], bool] | None = None  # These too, where the data has one of its shapes.
    chosen_by: Callable[[Recipe], bool] | None = (
        None  # And it takes the general task's place for these recipes.
    )
    model_kind: str = ""  # What a message calls a model that it claims.
    example_model: str = ""  # What a message offers for its shapes of data.
    as_trained: Callable[[ModelFacts, Recipe], ModelFacts] | None = (
        None  # Where it loads more than text needs.
    )
    choose_model: Callable[[Source], tuple[str, str]] | None = None  # What a model of auto is, and why.
    own_options: tuple[str, ...] = ()  # Those of its method that no other task reads.

    # The notebook.
    loader: str = "AutoModelForCausalLM"
    adapter_type: str | None = "CAUSAL_LM"  # PEFT's task_type.
    trainer: str
    config: str
    template: str
    metrics: tuple[Metric, ...] = ()
    extras: tuple[str, ...] = ()  # What its notebook installs, by the names in catalog/extras.json.

    # The data.
    shapes: tuple[Shape, ...]
    mixes_shapes: bool = False  # Whether the evaluation data may have another of `shapes` than the rest.
    split_word: str = "sft"  # Of a Hub data set's splits, one with this in its name is preferred.
    column_needs: Callable[[Recipe], Mapping[str, bool]] | None = None  # More fields of DataNeeds.
    encoder: TaskEncoder
    chats: bool = True  # Whether the model reads its rows as conversations.
    thinks: bool = True  # Whether those conversations have a thinking switch.
    evaluation_rows: int = 500  # The most that are measured.

    # The estimate, and the choice of length and batch.
    cost: TaskCost
    workload: Callable[[DataFacts, Recipe], Workload]
    step: Callable[[Recipe], Step]
    rate_scale: float = 1  # The learning rate that it needs, against a decoder's of the same width.
    packs: bool = False  # Whether several rows can share one sequence.
    speedups: tuple[str, ...] = ()  # Those of `training.speedups` that its template can use.

    # The checks.
    checks: tuple[Callable[[Plan], Iterable[Problem]], ...] = ()
    last_checks: tuple[Callable[[Plan], Iterable[Problem]], ...] = ()  # Listed after the general problems.
    model_checks: tuple[Callable[[ModelFacts], Iterable[Problem]], ...] = ()  # Only for a model that loads.
    unsupported: Mapping[Feature, str] = field(default_factory=dict)  # Each with the message that refuses it.
    refused_shapes: Mapping[Shape, str] = field(default_factory=dict)  # Why its kind of model cannot take it.
    absent_modules: Mapping[str, str] = field(default_factory=dict)  # Why `lora` cannot name each.
    config_choices: Mapping[str, str] = field(
        default_factory=dict
    )  # The words that a field of `config` takes.

    # The page.
    dataset_uses: tuple[str, ...] = ()  # The catalog's data sets with such a `use` are suggested.
    preview_note: str = ""  # What the model learns from the row that is shown.
