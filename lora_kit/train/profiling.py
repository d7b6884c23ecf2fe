"""Record a few training steps with torch.profiler, to find what is slow."""

from pathlib import Path

import torch
from transformers import TrainerCallback, TrainerState, TrainingArguments

from .callbacks import Bookkeeping


def profile_steps(folder: str | Path, steps: int) -> TrainerCallback:
    """Records `steps` steps after the first, which is slow for other reasons, into `folder`/profile."""
    return StepProfiler(Path(folder) / "profile", steps)


class StepProfiler(Bookkeeping):
    def __init__(self, folder: Path, steps: int) -> None:
        self.folder, self.steps = folder, steps
        self.done = 0
        self.profiler: torch.profiler.profile | None = None

    def on_step_begin(self, args: TrainingArguments, state: TrainerState, *_: object, **__: object) -> None:
        if self.done == 1 and not self.profiler and state.is_world_process_zero:
            self.profiler = torch.profiler.profile()
            self.profiler.start()

    def on_step_end(self, args: TrainingArguments, state: TrainerState, *_: object, **__: object) -> None:
        self.done += 1
        if self.done > self.steps:
            self.finish(args)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, *_: object, **__: object) -> None:
        self.finish(args)
        if self.done < 2 and state.is_world_process_zero:
            print("Nothing was profiled: the first step is left out, and there was no second.")

    def finish(self, args: TrainingArguments) -> None:
        if self.profiler is None:
            return
        profiler, self.profiler = self.profiler, None
        profiler.stop()
        self.folder.mkdir(parents=True, exist_ok=True)
        trace = self.folder / "trace.json.gz"
        profiler.export_chrome_trace(str(trace))
        busiest = "self_device_time_total" if args.device.type == "cuda" else "self_cpu_time_total"
        print(profiler.key_averages().table(sort_by=busiest, row_limit=10, max_name_column_width=40))
        print(f"Profiled {self.done - 1} of the steps. Open {trace} at https://ui.perfetto.dev.")
