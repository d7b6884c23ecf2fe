"""Group relative policy optimisation: each answer is judged against the mean of its prompt's answers."""

from dataclasses import replace

from ..catalog.model_facts import ModelFacts
from ..data.records import DataNeeds
from ..data.report import DataFacts
from ..plan.memory.decoder import DECODER_COST
from ..plan.task import Task
from ..plan.workload import Rollouts, Step, Workload
from ..recipe import Recipe
from ._refusals import CAUSAL_ADAPTERS, NO_DISPATCH, NO_SPLIT, check_reference, no_fsdp
from ._reinforcement_checks import check_generation
from ._reward_checks import ANSWER_REWARDS, check_rewards
from ._shape_checks import check_shape
from ._workloads import workload_of_rows
from .sft import CHAT_ENCODER


def _needs(recipe: Recipe, model: ModelFacts | None) -> DataNeeds:
    rewards = recipe.rewards.use
    compares = any(name in rewards for name in ANSWER_REWARDS)
    return DataNeeds(("prompts",), needs_answer=compares, keep_columns="custom" in rewards)


def _workload(data: DataFacts, recipe: Recipe) -> Workload:
    """Each length holds the longest answer that is allowed."""
    workload, options = workload_of_rows(data), recipe.generation
    colocated = recipe.applies("generation.vllm_gpu_memory_utilization")
    rollouts = Rollouts(
        per_prompt=options.num_generations,
        length=options.max_completion_length,
        updates=options.num_iterations,
        by_vllm=options.use_vllm,
        vllm_share=options.vllm_gpu_memory_utilization if colocated else 0,
    )
    lengths = [length + rollouts.length for length in workload.lengths]
    return replace(workload, lengths=lengths, step=Step(reference=options.beta > 0, rollouts=rollouts))


NO_FSDP = no_fsdp("This method generates, and FSDP would gather the whole model for every token")
TASK = Task(
    name="grpo",
    method="grpo",
    config="GRPOConfig",
    needs=_needs,
    encoder=CHAT_ENCODER,
    workload=_workload,
    # The prompts are read once before the answers are generated.
    cost=replace(DECODER_COST, passes_without_gradients=1),
    checks=(
        check_shape,
        check_reference,
        check_generation,
        check_rewards,
        NO_DISPATCH,
        NO_SPLIT,
        NO_FSDP,
        *CAUSAL_ADAPTERS,
    ),
    speedups=("fused_norm", "lean_adapter"),
)
