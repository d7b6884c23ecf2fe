"""Starting points for common jobs. The samples beside this file are model-written."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..inputs import MATHS, MEDIUM_MODEL, SMALL_MODEL
from ..media import AUTO_FOR_IMAGES, SPEECH_MODEL, VISION_MODEL

SAMPLES = {path.name: path for path in sorted(Path(__file__).absolute().parent.glob("sample-*"))}


@dataclass(frozen=True)
class Preset:
    title: str
    summary: str
    changes: Mapping[str, object]  # From the defaults, by dotted key. A sample stands by its name.
    # Those that suit it too, with their models. Its own is here if the data may choose another in its place.
    other_methods: Mapping[str, str] = field(default_factory=dict)


FIRST_GOAL = "chat"  # The page opens with it.
# What every goal starts from, `goal: none` too. A recipe that names no goal keeps the options' own defaults.
GOAL_DEFAULTS: Mapping[str, object] = {"optimizer.learning_rate": "auto", "output.storage": "auto"}
ANSWERS: Mapping[str, object] = {"data.needs_answers": True}
UNQUANTIZED_IF_IT_FITS: Mapping[str, object] = {"quantization.mode": "auto"}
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
        other_methods={"sft": SMALL_MODEL},
    ),
    "extraction": Preset(
        "JSON extraction",
        "Turn text into fields",
        {
            "model.id": MEDIUM_MODEL,
            "data.source": "sample-orders.jsonl",
            **ANSWERS,
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "tools": Preset(
        "Tool calling",
        "Call your functions",
        {
            "model.id": MEDIUM_MODEL,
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
            "model.id": MEDIUM_MODEL,
            "data.source": "sample-manual.md",
            "documents.learn": "lookup",
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "search": Preset(
        "Search",
        "Find the passage that answers a query",
        {"method": "embed", "data.source": "sample-faq.csv"},
    ),
    "images": Preset(
        "Images",
        "Sort photos, read receipts and forms",
        {
            "model.id": AUTO_FOR_IMAGES,
            "data.source": "sample-receipts.zip",
            **ANSWERS,
            **UNQUANTIZED_IF_IT_FITS,
        },
        other_methods={"sft": VISION_MODEL, "classify": AUTO_FOR_IMAGES},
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
            "model.id": SMALL_MODEL,
            "data.source": "sample-preferences.jsonl",
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
    "maths": Preset(
        "Maths reasoning",
        "Reward the right final number",
        {
            "method": "grpo",
            "data.source": MATHS,
            "data.system_prompt": "Work through the problem in short steps. End with: The answer is <number>.",
            "generation.max_completion_length": 384,
            **UNQUANTIZED_IF_IT_FITS,
        },
    ),
}
