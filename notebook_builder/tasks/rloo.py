"""REINFORCE leave-one-out: each answer is judged against the other answers to its prompt."""

from lora_kit.evaluate.metric import STOP_RATE
from lora_kit.evaluate.rewarded import REWARD, REWARD_ERROR

from ..plan.memory.decoder import decoder_peaks, decoder_sample_bytes
from ..plan.memory.run_shape import TaskCost
from ..task import Task
from ._reinforcement import CHECKS, columns_for_rewards, generating_step, prompts_with_answers, unsupported_by
from ._reward_checks import check_rewards
from ._text import CHAT_ENCODER

TASK = Task(
    name="rloo",
    method="rloo",
    trainer="RLOOTrainer",
    config="RLOOConfig",
    template="tasks/rloo.jinja",
    metrics=(REWARD, REWARD_ERROR, STOP_RATE),
    shapes=("prompts",),
    column_needs=columns_for_rewards,
    encoder=CHAT_ENCODER,
    # The prompts are read before the answers are generated, and the answers are scored once more.
    cost=TaskCost(decoder_peaks, decoder_sample_bytes, passes_without_gradients=2),
    workload=prompts_with_answers,
    step=generating_step,
    checks=CHECKS,
    last_checks=(check_rewards,),
    unsupported=unsupported_by("RLOO"),
    dataset_uses=("grpo",),
)
