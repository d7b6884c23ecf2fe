"""A plan before it is checked: the choices, and the steps, time and disk that follow from them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath, PurePosixPath
from typing import Any

from lora_kit.export.ollama import OLLAMA_ROUTES
from lora_kit.tokens.batching import mean_packed_length
from lora_kit.train.schedule import (
    CROSS_VALIDATION_FOLDS,
    TRIAL_FACTORS,
    TRIAL_STEPS,
    count_validation,
    plan_last_pass,
    suits_cross_validation,
)

from ..catalog.adapters import AdapterFacts
from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from ..catalog.reward_models import RewardModelFacts
from ..data.records import DataNeeds, Source
from ..data.report import DataFacts
from ..recipe import OPTIONS, LoraOptions, Recipe
from .decision import Choice, Decision, with_values
from .duration import estimate_minutes
from .memory.estimate import MemoryEstimate
from .memory.parameters import select_trainable
from .workload import Step, Workload
from .writer import Writer

SMALL_ENCODER_PARAMETERS = 125_000_000  # Merged in float32, such a model takes up to 500 MB.
KAGGLE_DISK_GIGABYTES = 20.9  # The 19.5 GiB of /kaggle/working. Its /tmp is far larger, and is not kept.
SHARING_KEYS = (
    "hardware.strategy",
    "hardware.ddp_timeout",
    "hardware.ddp_find_unused_parameters",
    "hardware.dispatch_batches",
    "hardware.split_batches",
    "hardware.even_batches",
)


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What a task's checks are given. It does not hold the Task, so that no import goes in a circle."""

    recipe: Recipe
    model: ModelFacts
    gpu: Gpu
    needs: DataNeeds
    data: DataFacts
    workload: Workload
    decision: Decision
    adapter: AdapterFacts | None  # The one that training starts from.
    reward_model: RewardModelFacts | None
    writing: Writer | None  # Where the rows are generated before training.

    @cached_property
    def settings(self) -> Recipe:
        """The recipe as it will run: with each value in `choices`, provisional ones too, and `lora` as in effect."""
        values = {key: choice.value for key, choice in self.choices.items()}
        return with_values(self.recipe.model_copy(update={"lora": self.lora}), values)

    @property
    def sources(self) -> dict[str, Source]:
        train, evaluation = self.data.selection.train, self.data.selection.evaluation
        return {"train": train, "evaluation": evaluation} if evaluation else {"train": train}

    @property
    def private_new_rows(self) -> str:
        """The file of rows to answer, where only the notebook reads it."""
        return "" if self.data.selection.new_rows else self.data.selection.new_rows_name

    @property
    def merging(self) -> bool:
        return self.keeps_merged or self.recipe.output.ollama

    @property
    def keeps_merged(self) -> bool:
        return self.is_small_encoder if self.recipe.output.merge == "auto" else self.recipe.output.merge

    @property
    def is_small_encoder(self) -> bool:
        return (
            bool(self.model.encoder or self.model.image_encoder)
            and self.model.total_parameters <= SMALL_ENCODER_PARAMETERS
        )

    @property
    def on_colab(self) -> bool:
        """Whether its notebook is planned for Colab."""
        return bool(self.gpu.colab_type) and self.recipe.processes == 1 and not self.recipe.on_kaggle

    @property
    def step(self) -> Step:
        return self.workload.step

    @property
    def lora(self) -> LoraOptions:
        """The recipe's, or those of the adapter that it starts from."""
        return self.decision.run.lora

    @cached_property
    def choices(self) -> dict[str, Choice]:
        if self.recipe.optimizer.learning_rate == "auto":
            return self.decision.choices | {"optimizer.learning_rate": self.suited_rate}
        return self.decision.choices

    @property
    def rate_scale(self) -> float:
        """Narrow models take a higher learning rate, and an adapter that is scaled up a lower one."""
        alpha = self.lora.lora_alpha * (math.sqrt(self.lora.r) if self.lora.use_rslora else 1)
        width = min(8192, max(512, self.model.architecture.hidden_size))
        return round(self.workload.rate_scale * (2048 / width) ** 0.75 * math.sqrt(32 / max(1, alpha)), 2)

    @property
    def suited_rate(self) -> Choice:
        """What a learning rate of auto stands for."""
        if not self.workload.learning_rate:
            default = OPTIONS["optimizer.learning_rate"].default_for(self.recipe.method)
            return Choice(default, "the usual rate for this method")
        choice = self.workload.learning_rate(self.steps, self.rate_scale)
        return choice._replace(provisional=choice.provisional and self.provisional)

    @property
    def trial_steps(self) -> int:
        """Those spent on trying learning rates, before the run."""
        key = "optimizer.try_learning_rates"
        tries = self.recipe.applies(key) and self.recipe.get(key)
        return len(TRIAL_FACTORS) * min(TRIAL_STEPS, self.steps) if tries else 0

    @property
    def _has_open_end(self) -> bool:
        """Whether the run may take more steps than planned."""
        recipe = self.recipe
        return recipe.training.max_steps <= 0 and "max_steps" not in recipe.extra and not recipe.sharded

    @property
    def validates(self) -> bool:
        """Whether validation rows decide how long to train."""
        training = self.recipe.training
        wanted = self.recipe.applies("training.extra_minutes") and training.extra_minutes > 0
        chooses_step = training.keep_best or training.early_stopping_patience
        return self.workload.validates and self._has_open_end and wanted and not chooses_step

    @property
    def validation_rows(self) -> int:
        return count_validation(self.workload.count) if self.validates else 0

    @property
    def has_last_pass(self) -> bool:
        """Whether the rows that were held back are learned at the end. The user's evaluation rows never are."""
        held_back = self.validates or self.workload.own_validation or not self.data.selection.evaluation
        limited = self.recipe.training.time_limit_minutes
        return bool(self.workload.last_pass and self._has_open_end and held_back and not limited)

    @property
    def cross_validates(self) -> bool:
        """Whether the training rows are measured on too. Of rows that it has not seen, the notebook decides."""
        selection, alone = self.data.selection, self.recipe.processes == 1
        small = suits_cross_validation(selection.count or 0, self.model.total_parameters)
        return (
            self.workload.cross_validates
            and self.has_last_pass
            and not selection.evaluation
            and small
            and alone
        )

    @property
    def _last_pass_share(self) -> float:
        """Of the training before it."""
        selection, old = self.data.selection, self.workload.count
        held_out = 0 if selection.evaluation else 100 if selection.held_out is None else selection.held_out
        new = held_out * old // (selection.training_count or 1000) + self.validation_rows
        passes, replayed = plan_last_pass(new, old, epochs := self.steps / self._epoch[1])
        return passes * (new + replayed) / (old * epochs) if self.has_last_pass else 0

    @property
    def memory(self) -> MemoryEstimate:
        """Of training, or of generating its rows beforehand if that takes more."""
        stages = [self.decision.memory, self.writing.memory] if self.writing else [self.decision.memory]
        return max(stages, key=lambda stage: stage.peak_gib)

    @property
    def provisional(self) -> bool:
        return any(choice.provisional for choice in self.decision.choices.values())

    def value(self, key: str) -> Any:
        """An option's value, with `auto` resolved."""
        choices = self.choices if key == "optimizer.learning_rate" else self.decision.choices
        return choices[key].value if key in choices else self.recipe.get(key)

    def uses(self, key: str) -> bool:
        """Whether the option has an effect. With one process, those that share the work have none."""
        return self.recipe.applies(key) and not (key in SHARING_KEYS and self.recipe.processes == 1)

    def reason(self, key: str) -> str:
        """Why an `auto` has its value. Empty for a value that the user gave."""
        return self.choices[key].reason if key in self.choices else ""

    @property
    def trainable_parameters(self) -> int:
        """Equal to PEFT's count where `model.modelled`; otherwise that of a Llama of the same dimensions."""
        return select_trainable(self.decision.run.cost.as_loaded(self.model.architecture), self.lora).total

    @property
    def step_size(self) -> int:
        """The sequences, pairs or generated answers of one step, over all processes."""
        run = self.decision.run
        return run.batch_size * self.value("training.gradient_accumulation_steps") * run.processes

    @property
    def pack_length(self) -> int:
        """Of a packed sequence. Longer rows, up to the max length, go in packs of their own."""
        limit = self.value("training.max_length")
        return min(limit, self.decision.token_budget.get("pack", limit))

    @property
    def _mean_packed_length(self) -> int:
        limit = self.value("training.max_length")
        return mean_packed_length(
            [min(size, limit) for size in self.workload.lengths], limit, self.pack_length
        )

    @cached_property
    def _epoch(self) -> tuple[float, int]:
        """The tokens and the steps of one epoch."""
        lengths, limit = self.workload.lengths, self.value("training.max_length")
        scale = (self.workload.count - self.validation_rows) / len(lengths)
        tokens = scale * (sum(lengths) if self.workload.split else sum(min(size, limit) for size in lengths))
        sequences = scale * sum(math.ceil(size / limit) if self.workload.split else 1 for size in lengths)
        if self.value("training.packing"):
            sequences = tokens / (0.98 * self._mean_packed_length)
        if rollouts := self.step.rollouts:  # A last step that is not full is left out.
            group, updates = rollouts.per_prompt, rollouts.updates
            return tokens * group * updates, updates * max(1, int(sequences * group / self.step_size + 1e-6))
        steps = max(1, math.ceil(round(sequences, 6) / self.step_size))
        return self.decision.run.cost.sequences_per_row * tokens, steps

    @property
    def steps(self) -> int:
        limit = self.recipe.training.max_steps
        return limit if limit > 0 else math.ceil(self.value("training.num_train_epochs") * self._epoch[1])

    @property
    def tokens(self) -> int:
        return round(self._epoch[0] * self.steps / self._epoch[1])

    @property
    def minutes(self) -> tuple[float, float]:
        """Of training alone: a rough least and most."""
        run, lengths = self.decision.run, self.workload.lengths
        # Its length is the longest row's, and time goes by the mean.
        mean = math.ceil(sum(min(size, run.length) for size in lengths) / len(lengths))
        run = replace(run, length=self._mean_packed_length if run.packing else mean, tree_tokens=0)
        left = 1.0  # The share of the tokens that is computed.
        if "shared_prefixes" in run.speedups:
            first, each, added = (self.decision.token_budget[name] for name in ("first", "each", "usual"))
            size = min(mean, added + first - each) + (run.batch_size - 1) * min(mean, added)
            left = size / (run.batch_size * mean)
            run = replace(run, tree_tokens=run.cost.sequences_per_row * size)
        rollouts = self.step.rollouts
        decode_steps = self.steps // rollouts.updates * rollouts.length if rollouts else 0
        folds = CROSS_VALIDATION_FOLDS if self.cross_validates and self.data.selection.count else 0
        tokens = left * self.tokens * (1 + self.trial_steps / self.steps + self._last_pass_share + folds)
        return estimate_minutes(
            self.model, self.gpu, run, tokens, decode_steps, epochs=self.steps / self._epoch[1]
        )

    @property
    def eval_strategy(self) -> str:
        training = self.recipe.training
        if training.eval_strategy != "auto":
            return training.eval_strategy
        wanted = training.keep_best or training.early_stopping_patience or training.eval_steps != "auto"
        return "steps" if wanted or not self.step.rollouts else "no"

    @property
    def evaluations(self) -> Choice:
        """How often the held-out loss is measured during training."""
        training, selection = self.recipe.training, self.data.selection
        if training.keep_best or training.early_stopping_patience:
            return Choice(10, "ten times, to find the best step")
        passes = (
            self.steps / self._epoch[1] * (selection.training_count or 1000) / (selection.held_out or 100)
        )
        times = max(2, min(10, round(passes / 5)))  # Keeps it near a tenth of the training time.
        return Choice(times, f"the held-out loss is measured {times} times along the way")

    @property
    def checkpoint_gigabytes(self) -> float:
        """Three checkpoints at once, each with fp32 weights and two values of Adam's for each."""
        return round(3 * 12 * self.trainable_parameters / 1e9, 2)

    @property
    def merged_gigabytes(self) -> float:
        return round(2 * self.model.total_parameters / 1e9, 1) if self.merging else 0.0

    @property
    def _ollama_gigabytes(self) -> float:
        """What the Ollama folder adds to the merged model beside it."""
        if not self.recipe.output.ollama:
            return 0.0
        if OLLAMA_ROUTES.get(self.model.model_type) == "safetensors":  # Links to it, but Drive has no links.
            return self.merged_gigabytes if self.value("output.storage") == "drive" else 0.0
        return round(1.1 * self.model.total_parameters / 1e9, 1)

    @property
    def disk_gigabytes(self) -> float:
        """What the output folder can hold, where that is known before the notebook runs."""
        folder = PurePosixPath("/kaggle/working", self.recipe.output.output_dir)
        limited = self.recipe.on_kaggle and folder.is_relative_to("/kaggle/working")
        return KAGGLE_DISK_GIGABYTES if limited else math.inf

    @property
    def merges_on_temporary_disk(self) -> bool:
        """The merged model is only a step towards the GGUF file, and there is no room for both."""
        needed = self.checkpoint_gigabytes + self.merged_gigabytes + self._ollama_gigabytes
        return bool(self._ollama_gigabytes) and not self.keeps_merged and needed > self.disk_gigabytes

    @property
    def export_gigabytes(self) -> float:
        """What the merged model and the Ollama folder take of the output folder."""
        merged = 0.0 if self.merges_on_temporary_disk else self.merged_gigabytes
        return round(merged + self._ollama_gigabytes, 1)

    @property
    def repository(self) -> str:
        return self.recipe.output.hub_model_id or PurePath(self.recipe.output.output_dir).name
