"""The Plan: what will run. A pure function of the recipe, the model's facts and the data report."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath, PurePosixPath
from typing import Any

from lora_kit.export.ollama import OLLAMA_ROUTES
from lora_kit.tokens.batching import mean_packed_length
from lora_kit.train.schedule import TRIAL_FACTORS, TRIAL_STEPS, choose_rate

from ..catalog.adapters import AdapterFacts
from ..catalog.gpus import Gpu
from ..catalog.model_facts import ModelFacts
from ..catalog.reward_models import RewardModelFacts
from ..data.report import DataFacts
from ..recipe import OPTIONS, LoraOptions, Problem, Recipe
from ..recipe.documents import Origin
from ..recipe.option import Section
from ..task import Task
from .auto_values import Choice, Decision
from .duration import estimate_minutes
from .memory.estimate import MemoryEstimate
from .memory.parameters import select_trainable
from .memory.run_shape import RunShape
from .speedups import GAINS
from .workload import Step, Workload
from .writer import writer_memory, writing_run

KAGGLE_DISK_GIGABYTES = 20.9  # The 19.5 GiB of /kaggle/working. Its /tmp is far larger, and is not kept.


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    model: ModelFacts
    gpu: Gpu
    data: DataFacts
    workload: Workload
    decision: Decision
    problems: tuple[Problem, ...] = field(default=())
    adapter: AdapterFacts | None = None  # The one that training starts from.
    reward_model: RewardModelFacts | None = None
    origin: Origin | None = None  # Stored with the recipe, so that reopening knows what the user set.
    script_name: str = "train.py"  # For a script's launch line.
    writer: ModelFacts | None = None  # Of the rows, where they are written before training.

    @property
    def task(self) -> Task:
        return self.decision.task

    @cached_property
    def settings(self) -> Recipe:
        """The recipe as it will run: with each value in `choices`, provisional ones too, and `lora` as in effect."""
        sections: dict[str, Section] = {"lora": self.lora}
        for key, choice in self.choices.items():
            group, _, name = key.partition(".")
            section = sections.get(group) or self.recipe.get(group)
            sections[group] = section.model_copy(update={name: choice.value})
        return self.recipe.model_copy(update=sections)

    @property
    def on_colab(self) -> bool:
        """Whether its notebook is planned for Colab."""
        return bool(self.gpu.colab_type) and self.recipe.processes == 1 and not self.recipe.on_kaggle

    @cached_property
    def step(self) -> Step:
        return self.task.step(self.recipe)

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
        return round(self.task.rate_scale * (2048 / width) ** 0.75 * math.sqrt(32 / max(1, alpha)), 2)

    @property
    def suited_rate(self) -> Choice:
        """What a learning rate of auto stands for."""
        if self.workload.head:
            rate, reason = choose_rate("labels", self.steps, self.rate_scale)
            return Choice(rate, reason.replace("labels", "a new head"))
        if not (answers := self.workload.answers):
            usual = OPTIONS["optimizer.learning_rate"].default_for(self.recipe.method)
            return Choice(usual, "the usual rate for this method")
        rate, reason = choose_rate(answers.kind or "long_text", self.steps, self.rate_scale)
        return Choice(rate, reason, provisional=answers.kind is None and self.provisional)

    @property
    def trial_steps(self) -> int:
        """Those spent on trying learning rates, before the run."""
        tries = (
            self.recipe.applies("optimizer.try_learning_rates") and self.recipe.optimizer.try_learning_rates
        )
        return len(TRIAL_FACTORS) * min(TRIAL_STEPS, self.steps) if tries else 0

    @cached_property
    def writer_run(self) -> RunShape | None:
        if not (self.writer and self.workload.writing):
            return None
        is_named = bool(self.recipe.documents.writer)
        return writing_run(self.writer, self.gpu, self.decision.run, self.workload.writing, is_named)

    @property
    def memory(self) -> MemoryEstimate:
        """Of training, or of writing its rows beforehand if that takes more."""
        stages = [self.decision.memory]
        if self.writer and self.writer_run:
            stages.append(writer_memory(self.writer, self.gpu, self.writer_run))
        return max(stages, key=lambda stage: stage.peak_gib)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.level == "error"]

    @property
    def provisional(self) -> bool:
        return any(choice.provisional for choice in self.decision.choices.values())

    def value(self, key: str) -> Any:
        """An option's value, with `auto` resolved."""
        choices = self.choices if key == "optimizer.learning_rate" else self.decision.choices
        return choices[key].value if key in choices else self.recipe.get(key)

    @property
    def trainable_parameters(self) -> int:
        """Equal to PEFT's count where `model.modelled`; otherwise that of a Llama of the same dimensions."""
        return select_trainable(self.task.cost.as_loaded(self.model.architecture), self.lora).total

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

    @property
    def speedups(self) -> dict[str, Choice]:
        """For each that the recipe chose, whether it is used and why."""
        used, ruled_out = self.decision.run.speedups, self.decision.ruled_out
        return {
            name: Choice(name in used, ruled_out.get(name, gain))
            for name, gain in GAINS.items()
            if name in used or name in ruled_out
        }

    @cached_property
    def _epoch(self) -> tuple[float, int]:
        """The tokens and the steps of one epoch."""
        lengths, limit = self.workload.lengths, self.value("training.max_length")
        scale = self.workload.count / len(lengths)
        tokens = scale * (sum(lengths) if self.workload.split else sum(min(size, limit) for size in lengths))
        sequences = scale * sum(math.ceil(size / limit) if self.workload.split else 1 for size in lengths)
        if self.value("training.packing"):
            sequences = tokens / (0.98 * self._mean_packed_length)
        if rollouts := self.step.rollouts:  # A last step that is not full is left out.
            group, updates = rollouts.per_prompt, rollouts.updates
            return tokens * group * updates, updates * max(1, int(sequences * group / self.step_size + 1e-6))
        return self.task.cost.sequences_per_row * tokens, max(
            1, math.ceil(round(sequences, 6) / self.step_size)
        )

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
        # Its length is the longest row's, and time goes by the usual one.
        usual = math.ceil(sum(min(size, run.length) for size in lengths) / len(lengths))
        run, left = (
            replace(run, length=self._mean_packed_length if run.packing else usual, tree_tokens=0),
            1.0,
        )
        if "shared_prefixes" in run.speedups:
            first, each, added = (self.decision.token_budget[name] for name in ("first", "each", "usual"))
            size = min(usual, added + first - each) + (run.batch_size - 1) * min(usual, added)
            left = size / (run.batch_size * usual)
            run = replace(run, tree_tokens=run.cost.sequences_per_row * size)
        rollouts = self.step.rollouts
        decode_steps = self.steps // rollouts.updates * rollouts.length if rollouts else 0
        tokens = left * self.tokens * (1 + self.trial_steps / self.steps)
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
        output = self.recipe.output
        return round(2 * self.model.total_parameters / 1e9, 1) if output.merge or output.ollama else 0.0

    @property
    def _ollama_gigabytes(self) -> float:
        """What the Ollama folder adds to the merged model beside it."""
        output = self.recipe.output
        if not output.ollama:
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
        return bool(self._ollama_gigabytes) and not self.recipe.output.merge and needed > self.disk_gigabytes

    @property
    def export_gigabytes(self) -> float:
        """What the merged model and the Ollama folder take of the output folder."""
        merged = 0.0 if self.merges_on_temporary_disk else self.merged_gigabytes
        return round(merged + self._ollama_gigabytes, 1)

    @property
    def repository(self) -> str:
        return self.recipe.output.hub_model_id or PurePath(self.recipe.output.output_dir).name

    def to_dict(self) -> dict[str, Any]:
        memory, selection, answers = self.memory, self.data.selection, self.workload.answers
        return {
            "problems": [problem.to_dict() for problem in self.problems],
            "trainable_parameters": self.trainable_parameters,
            "memory": {
                "allocated_gib": round(memory.allocated_gib, 3),
                "peak_gib": round(memory.peak_gib, 3),
                "capacity_gib": memory.capacity_gib,
                "fits": memory.fits,
                "modelled": memory.modelled,
                "parts": {label: round(size, 3) for label, size in memory.parts.items()},
            },
            "data": {
                "rows": selection.count,
                "dropped": selection.train.dropped,
                "left_out": {reason: list(rows) for reason, rows in selection.train.left_out.items()},
                "held_out": selection.held_out,
                "shape": selection.train.shape,
                "answer_kind": answers and answers.kind,
                "labels": dict(self.workload.labels),
                "problem_type": self.workload.head and self.workload.head.problem_type,
                "to_answer": len(selection.new_rows),
                "second_file": selection.second_file,
                "lengths": self._lengths_as_dict(),
            },
            "choices": {key: choice._asdict() for key, choice in self.choices.items()},
            "speedups": {
                name: {"used": used, "reason": reason} for name, (used, reason, _) in self.speedups.items()
            },
            "steps": self.steps,
            "tokens": self.tokens,
            "download_gib": round(self.model.download_gib, 2),
            "minutes": [round(minutes, 1) for minutes in self.minutes],
        }

    def _lengths_as_dict(self) -> dict[str, Any] | None:
        lengths = self.data.lengths
        if not lengths or not lengths.sequences:
            return None
        width, counts = lengths.histogram(20)
        cuts = lengths.cuts(self.value("training.max_length"))
        return {
            "rows_measured": lengths.rows,
            "estimated": lengths.thinned or lengths.rows < (self.data.selection.count or 0),
            "longest": lengths.longest,
            "histogram": {"bin_tokens": width, "counts": counts},
            **({} if self.data.is_text else cuts._asdict()),
        }
