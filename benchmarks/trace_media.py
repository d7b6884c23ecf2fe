"""Sets the memory estimate for pictures and speech beside a trace of the notebook's own trainer, at full size.

python -m benchmarks.trace_media            # traces again, and stores the result for the tests
python -m benchmarks.trace_media --stored
"""

import json
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

from lora_kit.tokens.image_layouts import ImageLayout, image_layout
from lora_kit.tokens.transcripts import TRANSCRIPT_TOKENS
from notebook_builder import Recipe
from notebook_builder.catalog.gpus import look_up_gpu
from notebook_builder.catalog.model_facts import ModelFacts
from notebook_builder.catalog.models import look_up_model
from notebook_builder.plan.memory.estimate import estimate_memory
from notebook_builder.plan.memory.run_shape import Dtype, ImageLoad, RunShape
from notebook_builder.tasks import images, speech

from .trace_memory_cases import Case

STORED = Path(__file__).parents[1] / "tests/estimate/media_traces.jsonl"
PROMPT_TOKENS = 30


@dataclass(frozen=True)
class MediaCase:
    model: str
    batch_size: int
    answer: int
    checkpointing: bool = False
    quantization: Literal["4bit", "none"] = "4bit"
    part: str = "projector"
    resolution: int = 1024
    gpu: str = "T4"

    @property
    def facts(self) -> ModelFacts:
        facts = look_up_model(self.model)
        return images.with_tower(facts, Recipe(media={"train": self.part}))

    @property
    def layout(self) -> ImageLayout | None:
        return image_layout(vision.config, self.resolution) if (vision := self.facts.vision) else None

    @property
    def picture(self) -> tuple[int, int]:
        """Upright. At 10 by 7, it fills Gemma 4's budget of tokens."""
        return self.resolution * 7 // 8, self.resolution * 10 // 8

    @property
    def run(self) -> RunShape:
        dtype: Dtype = (
            "bfloat16" if self.gpu != "T4" else "float32" if self.facts.fp16_overflow else "float16"
        )
        length, load = TRANSCRIPT_TOKENS, None
        if layout := self.layout:
            tokens = layout.count_tokens(*self.picture)
            length = PROMPT_TOKENS + tokens + self.answer
            load = ImageLoad(tokens / length, tokens, (layout.tile // layout.side) ** 2)
        return replace(
            Case(
                "Qwen/Qwen3-0.6B",
                self.batch_size,
                length,
                self.checkpointing,
                self.quantization,
                generation=(0, 0),
            ).run,
            dtype=dtype,
            cost=(images if layout else speech).TASK.cost,
            answer_length=self.answer,
            images=load,
        )


SMOL, QWEN, TURBO = (
    "HuggingFaceTB/SmolVLM-256M-Instruct",
    "Qwen/Qwen3-VL-2B-Instruct",
    "openai/whisper-large-v3-turbo",
)
# The estimate was developed on the first group. The second tests it.
GROUPS = {
    "chosen": [
        MediaCase("openai/whisper-tiny", 8, 20, quantization="none"),
        MediaCase("openai/whisper-small", 4, 100),
        MediaCase(TURBO, 2, 40, quantization="none"),
        MediaCase(TURBO, 4, 40, quantization="none"),
        MediaCase(TURBO, 8, 100, True),
        MediaCase(SMOL, 4, 8, quantization="none", resolution=512),
        MediaCase(SMOL, 2, 60, part="tower"),
        MediaCase(QWEN, 1, 60, quantization="none"),
        MediaCase(QWEN, 2, 60, part="tower", resolution=512),
        MediaCase(QWEN, 4, 60, True, part="tower"),
        MediaCase("Qwen/Qwen2.5-VL-7B-Instruct", 1, 60, part="tower", resolution=512),
        MediaCase("google/gemma-3-4b-it", 2, 60, True),
        MediaCase("google/gemma-4-E2B-it", 1, 60, part="tower", gpu="L4"),
    ],
    "others": [
        MediaCase("openai/whisper-base", 16, 60, True, "none"),
        MediaCase("openai/whisper-medium", 2, 200, gpu="L4"),
        MediaCase("openai/whisper-large-v3", 4, 80, True, "none"),
        MediaCase("HuggingFaceTB/SmolVLM-500M-Instruct", 4, 100, True, part="language", resolution=1536),
        MediaCase("HuggingFaceTB/SmolVLM-500M-Instruct", 4, 20, True, "none", "tower"),
        MediaCase("Qwen/Qwen3-VL-4B-Instruct", 2, 200, resolution=512),
        MediaCase("Qwen/Qwen3-VL-8B-Instruct", 2, 100, True, part="language"),
        MediaCase("Qwen/Qwen2.5-VL-7B-Instruct", 2, 30, True, resolution=768),
        MediaCase("Qwen/Qwen3.5-2B", 1, 40, True, resolution=512),
        MediaCase("google/gemma-3-4b-it", 1, 100, part="tower", gpu="L4"),
        MediaCase("google/gemma-4-E4B-it", 2, 100, True, gpu="L4", resolution=512),
    ],
}


def read_traces() -> list[tuple[str, MediaCase, float]]:
    rows = map(json.loads, STORED.read_text(encoding="utf-8").splitlines())
    return [(row["group"], MediaCase(**row["case"]), row["gib"]) for row in rows]


def ratio(case: MediaCase, traced_gib: float) -> float:
    return estimate_memory(case.facts, look_up_gpu(case.gpu), case.run).allocated_gib / traced_gib


def main() -> None:
    if "--stored" not in sys.argv:
        from .trace_media_run import trace_media

        with STORED.open("w", encoding="utf-8", buffering=1) as file:
            for group, cases in GROUPS.items():
                for case in cases:
                    gib = trace_media(case.facts, case.run, case.layout, case.picture)
                    file.write(json.dumps({"group": group, "case": asdict(case), "gib": gib}) + "\n")
    for group, case, gib in read_traces():
        print(
            f"{group:7} {' '.join(map(str, asdict(case).values())):80} {gib:6.2f} GiB {ratio(case, gib) - 1:+6.1%}"
        )


if __name__ == "__main__":
    main()
