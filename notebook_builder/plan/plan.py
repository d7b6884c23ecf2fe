"""The Plan: what will run. A pure function of the recipe, the model's facts and the data report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..catalog.model_facts import ModelFacts, size_from_name
from ..recipe import Problem
from ..recipe.documents import Origin
from .arguments import Setting, library_arguments
from .auto_values import BATCHING
from .decision import Choice
from .delivery import Delivery, plan_delivery
from .draft import Draft
from .memory.run_shape import RunShape
from .speedups import GAINS
from .task import Task


@dataclass(frozen=True, kw_only=True)
class Plan(Draft):
    """The draft with its task and its problems, and all that a notebook prints of it."""

    task: Task
    problems: tuple[Problem, ...] = ()
    origin: Origin | None = None  # Stored with the recipe, so that reopening knows what the user set.
    script_name: str = "train.py"  # For a script's launch line.

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.level == "error"]

    @property
    def speedups(self) -> dict[str, Choice]:
        """For each that the recipe chose, whether it is used and why."""
        used, ruled_out = self.decision.run.speedups, self.decision.ruled_out
        return {
            name: Choice(name in used, ruled_out.get(name, gain))
            for name, gain in GAINS.items()
            if name in used or name in ruled_out
        }

    def delivery(self, script: bool) -> Delivery:
        return plan_delivery(self, script)

    @cached_property
    def arguments(self) -> dict[str, list[Setting]]:
        """What each library object is given, by its name in the settings cell."""
        return library_arguments(self, self.task.packs)

    @property
    def quantized(self) -> bool:
        """Whether the notebook quantizes the model as it loads it."""
        return "QUANTIZATION" in self.arguments

    @property
    def may_quantize(self) -> bool:
        """Whether the notebook may fall back to 4 bits, should the user put in a larger model."""
        recipe = self.recipe
        chose_none = recipe.quantization.mode == "auto" and self.value("quantization.mode") == "none"
        return chose_none and not (self.model.mxfp4 or recipe.lora.rewrites_base or recipe.sharded)

    @property
    def attention(self) -> str | None:
        """None for sdpa, which is the default. Named, it is forced on audio towers too, which refuse it."""
        return None if self.decision.run.attention == "sdpa" else self.decision.run.attention

    @property
    def top_layers(self) -> bool:
        """Whether a new adapter goes on the top layers only."""
        return not self.adapter and self.lora.top_layers != "all"

    @property
    def rewrites_base(self) -> bool:
        return not self.adapter and self.lora.rewrites_base

    @property
    def saves_by_clock(self) -> bool:
        return self.recipe.training.save_strategy == "steps" and self.recipe.training.save_steps == "auto"

    @property
    def chat(self) -> bool:
        """Whether these rows go through the chat template."""
        return self.workload.chats and not self.workload.split

    @property
    def token_budget(self) -> dict[str, int]:
        """The part that follows from the model and the GPU. The notebook measures the rows again."""
        of_rows = (*self.workload.needs, "first", "each", "usual")
        return {name: size for name, size in self.decision.token_budget.items() if name not in of_rows}

    @property
    def planned(self) -> dict[str, object]:
        """The model, and the settled choices that follow from its context and memory."""
        names = [setting.name for setting in self.arguments["TRAINING"] if setting.name in BATCHING]
        choices = {name: self.choices.get(f"training.{name}") for name in names}
        settled = {name: each.value for name, each in choices.items() if each and not each.provisional}
        return {"model": self.model.id, **settled}

    @property
    def writer(self) -> ModelFacts | None:
        return self.writing and self.writing.model

    @property
    def writer_run(self) -> RunShape | None:
        return self.writing and self.writing.run

    @property
    def fit_is_known(self) -> bool:
        """Without its config, a model's name can show that it is too large, but not that it is small enough."""
        if self.model.known:
            return True
        return not (self.memory.fits or self.gpu.is_cpu) and bool(size_from_name(Path(self.model.id).name))

    def to_dict(self) -> dict[str, Any]:
        memory, selection = self.memory, self.data.selection
        return {
            "problems": [problem.to_dict() for problem in self.problems],
            "trainable_parameters": self.trainable_parameters,
            "memory": {
                "allocated_gib": round(memory.allocated_gib, 3),
                "peak_gib": round(memory.peak_gib, 3),
                "capacity_gib": memory.capacity_gib,
                "fits": memory.fits if self.fit_is_known else None,
                "modelled": memory.modelled,
                "parts": {label: round(size, 3) for label, size in memory.parts.items()},
            },
            "data": {
                "rows": selection.count,
                "dropped": selection.train.dropped,
                "left_out": {reason: list(rows) for reason, rows in selection.train.left_out.items()},
                "files_used": selection.train.files_used,
                "files_left_out": selection.train.files_left_out,
                "held_out": selection.held_out,
                "shape": selection.train.shape,
                "answer_kind": self.workload.answer_kind,
                "labels": dict(self.workload.labels),
                "problem_type": self.workload.problem_type,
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

    def _lengths_as_dict(self) -> dict[str, object] | None:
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
            **({} if self.workload.split else cuts._asdict()),
        }
