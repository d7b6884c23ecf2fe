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
ANSWERS: Mapping[str, object] = {"data.needs_answers": True}
UNQUANTIZED_IF_IT_FITS: Mapping[str, object] = {"quantization.mode": "auto"}
# What both earlier releases gave where neither the user nor the goal set a value.
FORMER_DEFAULTS: Mapping[str, object] = {
    "model.enable_thinking": False,
    "data.needs_answers": False,
    "preference.desirable_weight": 1.0,
    "preference.undesirable_weight": 1.0,
    "output.storage": "runtime",
}
FOUR_BITS: Mapping[str, object] = {"quantization.mode": "4bit"}
# What earlier releases' goals gave. The first one's links record no goal, and are recognised by these too.
FORMER_VALUES: Mapping[str, Mapping[str, object]] = {
    "classifier": {
        "method": "sft",
        "model.id": "Qwen/Qwen2.5-1.5B-Instruct",
        "optimizer.learning_rate": 5e-4,
    },
    "extraction": FOUR_BITS,
    "tools": FOUR_BITS,
    "text": {"optimizer.learning_rate": 1e-4, **FOUR_BITS},
    "questions": FOUR_BITS,
    "preferences": FOUR_BITS,
    "maths": FOUR_BITS,
}
PRESETS = {
    "chat": Preset("Chat assistant", "Answer in your style", ANSWERS),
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
        {
            "model.id": "Qwen/Qwen3-4B-Instruct-2507",
            "data.source": "sample-orders.jsonl",
            **ANSWERS,
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "tools": Preset(
        "Tool calling",
        "Call your functions",
        {
            "model.id": "Qwen/Qwen3-4B-Instruct-2507",
            "data.source": "sample-tool-calls.jsonl",
            **ANSWERS,
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "text": Preset(
        "Domain text",
        "Learn from documents",
        {
            "model.id": "Qwen/Qwen3-1.7B",
            "data.source": "sample-service-notes.jsonl",
            "lora.r": 32,
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "questions": Preset(
        "Document Q&A",
        "Answer questions about my documents",
        {
            "model.id": "Qwen/Qwen3-4B-Instruct-2507",
            "data.source": "sample-manual.md",
            "documents.learn": "questions",
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "images": Preset(
        "Images",
        "Read receipts, forms and photos",
        {"model.id": VISION_MODEL, "data.source": "sample-receipts.zip", **ANSWERS, **UNQUANTIZED_IF_IT_FITS},
    ),
    "speech": Preset(
        "Speech",
        "Transcribe your accent and words",
        {"model.id": SPEECH_MODEL, "data.source": "sample-dictation.zip", **UNQUANTIZED_IF_IT_FITS},
    ),
    "preferences": Preset(
        "Preferences",
        "Favour the better of two answers",
        {
            "method": "dpo",
            "model.id": "Qwen/Qwen2.5-1.5B-Instruct",
            "data.source": "sample-preferences.jsonl",
            **UNQUANTIZED_IF_IT_FITS,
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
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
}
