"""Direct preference optimisation: learning from pairs of a better and a worse answer."""

from dataclasses import replace

from ..data.records import DataNeeds
from ..data.report import DataFacts
from ..plan.memory.decoder import decoder_sample_bytes, peaks_with_reference
from ..plan.memory.run_shape import TaskCost
from ..plan.task import Task
from ..plan.workload import Step, Workload
from ..recipe import Recipe
from ._length_checks import check_cuts
from ._refusals import CAUSAL_ADAPTERS, NO_DISPATCH, check_reference, refuse
from ._shape_checks import check_shape
from ._workloads import workload_of_rows
from .sft import CHAT_ENCODER, LAYER_SPEEDUPS

PREFERENCE_CHECKS = (check_shape, check_reference, check_cuts, NO_DISPATCH, *CAUSAL_ADAPTERS)


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    return replace(workload_of_rows(data), step=Step(reference=True, shuffled=True))


TASK = Task(
    name="dpo",
    method="dpo",
    config="DPOConfig",
    needs=DataNeeds(("preference",), split_word="prefs"),
    encoder=CHAT_ENCODER,
    workload=_workload,
    cost=TaskCost(peaks_with_reference, decoder_sample_bytes, sequences_per_row=2),
    checks=(*PREFERENCE_CHECKS, refuse("preference.loss_type", "Choose at least one.", ())),
    speedups=("shared_prefixes", *LAYER_SPEEDUPS),
    preview_note="The chosen answer becomes likelier, and the rejected one less so.",
)
