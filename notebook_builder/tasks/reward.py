"""Training a reward model: a decoder whose head gives one score, on pairs of answers."""

from collections.abc import Iterator

from lora_kit.evaluate.metric import LOSS
from lora_kit.evaluate.preferences import PREFERS_BETTER

from ..catalog.architecture import Architecture
from ..catalog.model_facts import ModelFacts
from ..catalog.model_problems import use_model
from ..plan.checks.lora import HEADS
from ..plan.memory.decoder import decoder_peaks, decoder_sample_bytes
from ..plan.memory.run_shape import Peaks, RunShape, TaskCost
from ..plan.workload import Step
from ..recipe import Problem, Recipe
from ..task import Task
from ._text import CHAT_ENCODER, NO_DISPATCH, rows_as_they_are


def _with_score_head(shape: Architecture) -> Architecture:
    return shape.scorer


def _head_weights(shape: Architecture) -> int:
    return 0  # One score costs next to nothing.


def _peaks(shape: Architecture, run: RunShape) -> Peaks:
    return decoder_peaks(shape, run)._replace(loss=0)


def _step(recipe: Recipe) -> Step:
    return Step(shuffled=True, sample_batch=0)


def _check_model(model: ModelFacts) -> Iterator[Problem]:
    if not model.can_score:
        message = (
            f"{model.id} cannot become a reward model: transformers has no class that gives a score for "
            f"{model.model_type} models. Choose another, such as a Qwen3 or a Llama."
        )
        yield Problem("error", "model.id", message, use_model("Qwen/Qwen3-0.6B"))


TASK = Task(
    name="reward",
    method="reward",
    loader="AutoModelForSequenceClassification",
    adapter_type="SEQ_CLS",
    trainer="RewardTrainer",
    config="RewardConfig",
    template="tasks/reward.jinja",
    metrics=(LOSS, PREFERS_BETTER),
    shapes=("preference",),
    split_word="prefs",
    encoder=CHAT_ENCODER,
    cost=TaskCost(
        _peaks,
        decoder_sample_bytes,
        as_loaded=_with_score_head,
        head_weights=_head_weights,
        sequences_per_row=2,
        loads_towers=True,  # Qwen3.5 loads its vision tower only as a reward model.
    ),
    workload=rows_as_they_are,
    step=_step,
    model_checks=(_check_model,),
    unsupported={
        "dispatch_batches": NO_DISPATCH,
        "ollama": "Ollama runs chat models, and a reward model writes no text.",
    },
    absent_modules={
        head: f"A reward model has no {head}: a score takes its place, and is always trained."
        for head in HEADS
    },
    dataset_uses=("preference",),
    preview_note="The model reads each to its end, and learns to score the chosen one higher.",
)
