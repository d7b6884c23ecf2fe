"""Learning from the rewards of generated answers: GRPO and RLOO."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import pandas
from datasets import Dataset
from peft import PeftModel
from transformers import PreTrainedModel, Trainer

from ..evaluate.metric import STOP_RATE, Metric, Outcome
from ..evaluate.rewarded import REWARD, REWARD_ERROR, each_reward
from ..evaluate.sampling import SAMPLING, reward_samples
from ..evaluate.tables import score_table
from ..evaluate.verdict import Verdict
from ..export.decoding import rollout_decoding, save_decoding
from ..generation.rollouts import generate_rollouts
from ..infer.config import PredictorConfig
from ..speed.equal_rewards import skip_equal_rewards
from ..tokens.batching import GroupBatching
from ..tokens.examples import Example
from ..train.callbacks import WarnOfEqualRewards
from ..train.models import generate_with_autocast
from ..train.runs import Run
from .preferences import PromptedTask


class RolloutTask(PromptedTask):
    """Prompts that the model answers itself. Set `rewards` to each reward function with its weight."""

    rewards: Mapping[Callable[..., Sequence[float | None]], float] = {}
    reward_code: object = None  # What describe_code makes of them.
    metrics = (REWARD, REWARD_ERROR, STOP_RATE)
    curve = "reward"
    batching = GroupBatching
    trainer_takes_max_length = False

    def length_of(self, item: Example) -> int:
        return super().length_of(item) + cast(int, self.training["max_completion_length"])

    def limit_for(self, values: Mapping[str, int]) -> int:
        return values["max_length"] - values["max_completion_length"] + 1  # The longest answer must fit too.

    def dataset(self, items: list[Example]) -> Dataset:
        """Reward functions get every column but the prompt as a keyword argument."""
        names = dict.fromkeys(name for item in items for name in item)
        return Dataset.from_dict({name: [item.get(name, "") for item in items] for name in names})

    def prepare_trainer(self, trainer: Trainer) -> None:
        trainer.add_callback(WarnOfEqualRewards())
        generate_rollouts(trainer)
        skip_equal_rewards(trainer)
        generate_with_autocast(trainer.model, self.env.dtype)
        if trainer.args.log_completions:
            (self.env.folder / "completions").mkdir(exist_ok=True)  # An earlier run took its own along.

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        return reward_samples(model, self.encoder, self.eval_data, self.rewards, self.training)

    def measured_with(self) -> object:
        settings = {
            name: self.training.get(name) for name in (*SAMPLING, "num_generations", "max_completion_length")
        }
        return settings, list(self.rewards.items()), self.reward_code

    def verdict(self, run: Run, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> Verdict:
        verdict = super().verdict(run, metrics, before, after)
        if verdict.grade == "unknown":
            return verdict
        if verdict.grade == "poor":
            return verdict.advised("diverged", "The reward fell: lower learning_rate.")
        if verdict.grade == "unclear":
            return verdict.advised("undertrained", "Train longer, or raise learning_rate.")
        return verdict.advised(
            "none", "Read the samples, since a model can earn a reward in ways that you did not mean."
        )

    def outcome_details(self, outcome: Outcome) -> dict[str, object]:
        return {"rewards": {metric.name: metric.compute(outcome) for metric in each_reward(outcome)}}

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        rewards = each_reward(after)
        by_function = [score_table(rewards, before, after)] if len(rewards) > 1 else []
        return [*by_function, *super().tables(metrics, before, after)]

    def predictor_config(self, model: PreTrainedModel) -> PredictorConfig:
        return replace(super().predictor_config(model), greedy=False)

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        save_decoding(adapter, rollout_decoding(self.training))
