"""Group relative policy optimisation: each answer is judged against the mean of its prompt's answers."""

from lora_kit.evaluate.metric import STOP_RATE
from lora_kit.evaluate.rewarded import REWARD, REWARD_ERROR

from ..plan.memory.decoder import decoder_peaks, decoder_sample_bytes
from ..plan.memory.run_shape import TaskCost
from ..task import Task
from ._reinforcement import CHECKS, columns_for_rewards, generating_step, prompts_with_answers, unsupported_by
from ._reward_checks import check_rewards
from ._text import CHAT_ENCODER

TASK = Task(
    name="grpo",
    method="grpo",
    trainer="GRPOTrainer",
    config="GRPOConfig",
    template="tasks/grpo.jinja",
    metrics=(REWARD, REWARD_ERROR, STOP_RATE),
    shapes=("prompts",),
    column_needs=columns_for_rewards,
    encoder=CHAT_ENCODER,
    # The prompts are read once before the answers are generated.
    cost=TaskCost(decoder_peaks, decoder_sample_bytes, passes_without_gradients=1),
    workload=prompts_with_answers,
    step=generating_step,
    checks=CHECKS,
    last_checks=(check_rewards,),
    unsupported=unsupported_by("GRPO"),
    config_choices={"loss_type": "grpo dapo bnpo dr_grpo cispo sapo luspo vespo"},
    dataset_uses=("grpo",),
)
