"""One case in progress: its recipe, runs of its notebook, and what every finished run must show."""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lora_kit.runtime.runtime import find_unmet_pin
from notebook_builder import Recipe, build
from notebook_builder.catalog.stack import pinned_packages
from tests.support.samples import write_rows

from ..made_up import made_up_rows
from .card import Card
from .notebook_process import Conditions, run_notebook
from .records import Result

TINY = {"training.max_steps": 2, "generation.max_completion_length": 8}


@dataclass(frozen=True)
class Case:
    piece: str
    model: str  # "large", "small", or a catalog id
    changes: Mapping[str, object] = field(default_factory=dict)  # from the default recipe
    steps: Callable[["Trial"], None] = lambda trial: trial.train()
    words: int = 60  # in a typical turn; the longest have eight times as many
    dtype_on_t4: str | None = "torch.float16"  # None: a T4 cannot run it, so the card runs it as itself


class SkippedError(Exception):
    pass


def require_packages(*extras: str) -> None:
    """The kit has no room for these, and no network. Another version would stop the notebook."""
    if os.environ.get("PIP_NO_INDEX") and (unmet := find_unmet_pin(pinned_packages(extras))):
        raise SkippedError(f"{unmet}. Put it on PYTHONPATH.")


@dataclass
class Trial:
    case: Case
    folder: Path
    model: str  # its id or folder
    card: Card
    result: Result  # Filled in along the way, so that a failure keeps what came before it.
    as_t4: bool = False
    tiny: bool = False
    rounds: int = 1
    faults: list[str] = field(default_factory=list)

    @property
    def output(self) -> Path:
        return self.folder / "out"

    @property
    def on_gpu(self) -> bool:
        return self.card["planned_as"] != "cpu"

    @property
    def planned_as(self) -> str | float:
        return "T4" if self.as_t4 else self.card["planned_as"]

    def expect(self, holds: object, fault: str) -> None:
        """The case fails, but goes on: time on a GPU is scarce, and there may be more to find."""
        if not holds and fault not in self.faults:
            self.faults.append(fault)

    def note(self, **figures: float) -> None:
        self.result.setdefault("figures", {}).update(figures)

    def rows(self, count: int, seed: int) -> list[dict[str, object]]:
        method = str(self.case.changes.get("method", "sft"))
        return made_up_rows(method, count, seed, 6 if self.tiny else self.case.words)

    def recipe(self, changes: Mapping[str, object] | None = None) -> Recipe:
        settings = {
            "model.id": self.model,
            "data.source": write_rows(self.folder / "train.jsonl", self.rows(200, 0)),
            "data.eval_source": write_rows(self.folder / "eval.jsonl", self.rows(8, 1)),
            "hardware.gpu": self.planned_as,
            "training.max_steps": 10,
            "output.output_dir": self.output.name,
        }
        return Recipe().override(
            {**settings, **self.case.changes, **(TINY if self.tiny else {}), **(changes or {})}
        )

    def run(
        self,
        recipe: Recipe,
        cap_gib: float | None = None,
        cut_off_at_step: int | None = None,
        more_settings: str = "",
    ) -> None:
        notebook = build(recipe)
        plan = notebook.plan.to_dict()
        self.result["planned"] = {key: choice["value"] for key, choice in plan["choices"].items()}
        self.result["estimated"] = {
            "allocated_gib": plan["memory"]["allocated_gib"],
            "peak_gib": plan["memory"]["peak_gib"],
            "minutes": plan["minutes"],
        }
        path = notebook.save(self.folder / "notebook.ipynb")[0]
        run_notebook(
            path, Conditions(self.as_t4, cap_gib, cut_off_at_step, more_settings=more_settings), self.result
        )

    def train(self, changes: Mapping[str, object] | None = None, cap_gib: float | None = None) -> None:
        """Runs the notebook to its end, and judges the run."""
        recipe = self.recipe(changes)
        self.run(recipe, cap_gib)
        self.result["report"] = json.loads((self.output / "report.json").read_text("utf-8"))
        self._judge_adapter()
        self.judge_run(recipe, roomy=cap_gib is None)

    def _judge_adapter(self) -> None:
        from safetensors.torch import load_file

        adapter = load_file(self.output / "adapter/adapter_model.safetensors")
        finite = all(weight.isfinite().all() for weight in adapter.values())
        self.expect(finite, "The adapter holds values that are not finite.")
        moved = any(weight.any() for name, weight in adapter.items() if "lora_B" in name)
        self.expect(moved, "The adapter did not move.")

    def judge_run(self, recipe: Recipe, roomy: bool = True) -> None:
        report, used, kernels = self.result["report"], self.result["used"], self.result["hub_kernels"]
        whole = report["finished"] and report["steps"] == recipe.get("training.max_steps")
        self.expect(whole, f"Training stopped at step {report['steps']}.")
        measures = [report["after"].get(name) for name in ("loss", "reward", "ndcg_at_10", "fact_recall")]
        measured = any(value is not None and math.isfinite(value) for value in measures)
        self.expect(measured, "The held-out rows have no finite measure.")
        self.expect(not kernels, f"Hub kernels are in use: {', '.join(kernels)}.")
        checked = self.result.get("speedups") or ""
        self.expect("failed" not in checked, checked)
        if not (memory := self.result["measured"]):
            self.expect(not self.on_gpu, "The notebook did not use the GPU.")
            return
        if used["dtype"] == "torch.float16":
            self.expect(used["loss_scale"], "It trained in float16 without the gradient scaler.")
        if self.as_t4 or self.card["compute_capability"] < 8:
            self.expect(used["dtype"] == self.case.dtype_on_t4, f"It trained in {used['dtype']}.")
        if self.as_t4:
            newer = {"flash", "cudnn"}.intersection(used["attention_kernels"])
            self.expect(not newer, "Attention kernels that a T4 lacks were turned on again.")
        if roomy:
            most, limit = memory["allocated_gib"], self.result["estimated"]["peak_gib"]
            self.expect(most <= limit, f"Tensors took {most:.2f} GiB, and the whole estimate is {limit:.2f}.")
            for name in ("per_device_train_batch_size", "activation_checkpointing"):
                key = f"training.{name}"
                planned = self.result["planned"].get(key, recipe.get(key))
                self.expect(
                    dict(used)[name] == planned, f"The plan did not fit: the notebook changed {name}."
                )
