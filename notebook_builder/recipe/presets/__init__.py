"""Starting points for common jobs. The samples beside this file are model-written."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..media import SPEECH_MODEL, VISION_MODEL

SAMPLES = {path.name: path for path in sorted(Path(__file__).absolute().parent.glob("sample-*"))}


@dataclass(frozen=True)
class Preset:
    title: str
    summary: str
    changes: Mapping[str, Any]  # From the defaults, by dotted key. A sample stands by its name.


FIRST_GOAL = "chat"  # The page opens with it.
# What every goal starts from, `goal: none` too. A recipe that names no goal keeps the options' own defaults.
GOAL_DEFAULTS: Mapping[str, object] = {"optimizer.learning_rate": "auto", "output.storage": "auto"}
# What the first release's goals gave. Its links and notebooks record no goal, and are recognised by these too.
FORMER_VALUES: Mapping[str, Mapping[str, object]] = {
    "classifier": {
        "method": "sft",
        "model.id": "Qwen/Qwen2.5-1.5B-Instruct",
        "optimizer.learning_rate": 5e-4,
    },
    "text": {"optimizer.learning_rate": 1e-4},
}
PRESETS = {
    "chat": Preset("Chat assistant", "Answer in your style", {}),
    "classifier": Preset(
        "Classifier",
        "Label rows of a spreadsheet",
        {
            "method": "classify",
            "data.source": "sample-tickets.csv",
            "data.prompt_column": "message",
            "data.response_column": "team",
        },
    ),
    "extraction": Preset(
        "JSON extraction",
        "Turn text into fields",
        {"model.id": "Qwen/Qwen3-4B-Instruct-2507", "data.source": "sample-orders.jsonl"},
    ),
    "tools": Preset(
        "Tool calling",
        "Call your functions",
        {"model.id": "Qwen/Qwen3-4B-Instruct-2507", "data.source": "sample-tool-calls.jsonl"},
    ),
    "text": Preset(
        "Domain text",
        "Learn from documents",
        {
            "model.id": "Qwen/Qwen3-1.7B",
            "data.source": "sample-service-notes.jsonl",
            "lora.r": 32,
        },
    ),
    "questions": Preset(
        "Document Q&A",
        "Answer questions about my documents",
        {
            "model.id": "Qwen/Qwen3-4B-Instruct-2507",
            "data.source": "sample-manual.md",
            "documents.learn": "questions",
        },
    ),
    "images": Preset(
        "Images",
        "Read receipts, forms and photos",
        {"model.id": VISION_MODEL, "data.source": "sample-receipts.zip", "quantization.mode": "auto"},
    ),
    "speech": Preset(
        "Speech",
        "Transcribe your accent and words",
        {"model.id": SPEECH_MODEL, "data.source": "sample-dictation.zip", "quantization.mode": "auto"},
    ),
    "preferences": Preset(
        "Preferences",
        "Favour the better of two answers",
        {
            "method": "dpo",
            "model.id": "Qwen/Qwen2.5-1.5B-Instruct",
            "data.source": "sample-preferences.jsonl",
        },
    ),
    "maths": Preset(
        "Maths reasoning",
        "Reward the right final number",
        {
            "method": "grpo",
            "data.source": "openai/gsm8k",
            "data.system_prompt": "Work through the problem in short steps. End with: The answer is <number>.",
            "generation.max_completion_length": 384,
        },
    ),
}
