"""What GRPO and RLOO share: the model answers each prompt several times, and learns from the rewards."""

from dataclasses import replace

from ..data.report import DataFacts
from ..plan.workload import Rollouts, Step, Workload, workload_of_rows
from ..recipe import Recipe
from ..task import Feature
from ._reinforcement_checks import check_code_lines, check_groups, check_room_for_answers, check_vllm
from ._reward_checks import ANSWER_REWARDS
from ._text import NO_ADAPTER_ON_HEAD, NO_DISPATCH, no_split

CHECKS = (check_groups, check_room_for_answers, check_vllm, check_code_lines)


def columns_for_rewards(recipe: Recipe) -> dict[str, bool]:
    rewards = recipe.rewards.use
    return {
        "needs_answer": any(name in rewards for name in ANSWER_REWARDS),
        "keep_columns": "custom" in rewards,
    }


def prompts_with_answers(data: DataFacts, recipe: Recipe) -> Workload:
    """Each length holds the longest answer that is allowed."""
    workload, answer = workload_of_rows(data), recipe.generation.max_completion_length
    return replace(workload, lengths=[length + answer for length in workload.lengths])


def generating_step(recipe: Recipe) -> Step:
    options = recipe.generation
    colocated = recipe.applies("generation.vllm_gpu_memory_utilization")
    rollouts = Rollouts(
        per_prompt=options.num_generations,
        length=options.max_completion_length,
        updates=options.num_iterations,
        by_vllm=options.use_vllm,
        vllm_share=options.vllm_gpu_memory_utilization if colocated else 0,
    )
    return Step(reference=options.beta > 0, rollouts=rollouts)


def unsupported_by(trainer: str) -> dict[Feature, str]:
    return {
        "adapter_on_head": NO_ADAPTER_ON_HEAD,
        "dispatch_batches": NO_DISPATCH,
        "fsdp": "This method generates, and FSDP would gather the whole model for every token.",
        "split_batches": no_split(trainer),
    }
