"""Training a reward model: a decoder whose head gives one score, on pairs of answers."""

from collections.abc import Iterator
from dataclasses import replace

from ..data.records import DataNeeds
from ..data.report import DataFacts
from ..plan.checks.lora import HEADS
from ..plan.draft import Draft
from ..plan.memory.decoder import SCORER_COST
from ..plan.task import Task
from ..plan.workload import Step, Workload
from ..problems import error, use_model
from ..recipe import Problem, Recipe
from ._length_checks import check_cuts
from ._refusals import NO_DISPATCH, continues_adapters, lacks_modules, refuse
from ._shape_checks import check_shape
from ._workloads import workload_of_rows
from .sft import CHAT_ENCODER


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    return replace(workload_of_rows(data), step=Step(shuffled=True, sample_batch=0))


def _check_model(plan: Draft) -> Iterator[Problem]:
    if plan.model.usable and not plan.model.can_score:
        message = (
            f"{plan.model.id} cannot become a reward model: transformers has no class that gives a score for "
            f"{plan.model.model_type} models. Choose another, such as a Qwen3 or a Llama."
        )
        yield error("no_score_head", "model.id", message, *use_model("Qwen/Qwen3-0.6B"))


TASK = Task(
    name="reward",
    method="reward",
    config="RewardConfig",
    needs=DataNeeds(("preference",), split_word="prefs"),
    encoder=CHAT_ENCODER,
    workload=_workload,
    cost=replace(SCORER_COST, sequences_per_row=2),
    checks=(
        _check_model,
        check_shape,
        check_cuts,
        NO_DISPATCH,
        refuse("output.ollama", "Ollama runs chat models, and a reward model writes no text."),
        lacks_modules("A reward model has no {}: a score takes its place, and is always trained.", *HEADS),
        continues_adapters("SEQ_CLS", "CAUSAL_LM"),
    ),
    preview_note="The model reads each to its end, and learns to score the chosen one higher.",
)
