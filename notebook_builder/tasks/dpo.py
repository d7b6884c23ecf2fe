"""Direct preference optimisation: learning from pairs of a better and a worse answer."""

from collections.abc import Iterator

from lora_kit.evaluate.metric import EXACT_MATCH, LOSS, STOP_RATE
from lora_kit.evaluate.preferences import ANSWER_LOSS, MOVED_TO_BETTER, PREFERS_BETTER

from ..plan.checks.fixes import set_to_default
from ..plan.memory.decoder import decoder_sample_bytes
from ..plan.memory.run_shape import TaskCost
from ..plan.plan import Plan
from ..plan.workload import Step
from ..recipe import Problem, Recipe
from ..task import Task
from ._preference import peaks_with_reference
from ._text import CHAT_ENCODER, LAYER_SPEEDUPS, NO_ADAPTER_ON_HEAD, NO_DISPATCH, rows_as_they_are


def _step(recipe: Recipe) -> Step:
    return Step(reference=True, shuffled=True)


def _check_loss(plan: Plan) -> Iterator[Problem]:
    key = "preference.loss_type"
    if not plan.recipe.get(key):
        yield Problem("error", key, "Choose at least one.", (set_to_default(key),))


TASK = Task(
    name="dpo",
    method="dpo",
    trainer="DPOTrainer",
    config="DPOConfig",
    template="tasks/dpo.jinja",
    metrics=(LOSS, PREFERS_BETTER, MOVED_TO_BETTER, ANSWER_LOSS, EXACT_MATCH, STOP_RATE),
    shapes=("preference",),
    split_word="prefs",
    encoder=CHAT_ENCODER,
    cost=TaskCost(peaks_with_reference, decoder_sample_bytes, sequences_per_row=2),
    workload=rows_as_they_are,
    step=_step,
    speedups=("shared_prefixes", *LAYER_SPEEDUPS),
    checks=(_check_loss,),
    unsupported={"adapter_on_head": NO_ADAPTER_ON_HEAD, "dispatch_batches": NO_DISPATCH},
    dataset_uses=("preference",),
    preview_note="The chosen answer becomes likelier, and the rejected one less so.",
)
