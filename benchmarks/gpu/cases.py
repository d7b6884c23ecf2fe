"""The cases, and the pieces that they run in. A piece exists by being named here."""

from collections.abc import Mapping

from notebook_builder.recipe.inputs import EMBEDDER, ENCODER
from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL

from .search_steps import look_up, search
from .steps import (
    classify,
    generate,
    hold_to_estimate,
    merge,
    on_and_off,
    on_clips,
    on_media,
    race_plain_trl,
    resume,
    step_down,
)
from .trial import Case

PIECE_SECONDS = 500  # With unpacking and starting, under nine minutes.
REWARD = {"rewards.use": ["length"], "generation.max_completion_length": 128, "training.max_steps": 6}
LONG_ROWS = {"training.max_length": 2048, "training.max_steps": 4}
FOUR_AT_ONCE = {
    "training.per_device_train_batch_size": 4,
    "training.gradient_accumulation_steps": 1,
    "training.activation_checkpointing": False,
    "training.packing": False,
}
RECEIPTS = {"data.source": "sample-receipts.zip", "data.eval_source": ""}
DICTATION = {"data.source": "sample-dictation.zip", "data.eval_source": "", "media.language": "en"}
EMBED = {
    "method": "embed",
    "training.gradient_accumulation_steps": 1,
}  # The trainer then has the planned batch.
LOOKUP = {"data.source": "sample-manual.md", "data.eval_source": "", "documents.learn": "lookup"}
LONG_OPENING = {"data.system_prompt": "the is of you and my I a " * 40}
# What each speed-up needs in order to be used. The large model has no room to keep a long row's layers.
SPEEDUPS: dict[str, tuple[str, Mapping[str, object]]] = {
    "shared_prefixes": ("small", LONG_OPENING),
    "selective_recompute": ("large", {}),
    "row_attention": ("small", {"training.packing": True}),
    "fused_norm": ("small", {}),
    "lean_adapter": ("small", {}),
    "float16_matmuls": ("small", {"training.mixed_precision": "none"}),
}

CASES = {
    "sft-4bit-fp16": Case("sft", "large", {"training.mixed_precision": "fp16"}),
    "sft-16bit": Case("sft", "small", {"quantization.mode": "none"}),
    "t5": Case("sft", "google/flan-t5-base", words=25, dtype_on_t4="torch.float32"),
    "dpo": Case("preferences", "small", {"method": "dpo"}),
    "kto": Case("preferences", "small", {"method": "kto"}),
    "reward": Case("preferences", "small", {"method": "reward"}),
    "grpo": Case("reinforcement", "small", {"method": "grpo", **REWARD}),
    "rloo": Case("reinforcement", "small", {"method": "rloo", **REWARD}),
    "classify-encoder": Case("classify", ENCODER, {"method": "classify"}, classify, words=20),
    "classify-decoder": Case(
        "classify", "small", {"method": "classify", "quantization.mode": "4bit"}, classify, words=20
    ),
    "embed-encoder": Case("search", EMBEDDER, EMBED, search, words=20),
    "embed-decoder": Case("search", "small", {**EMBED, "quantization.mode": "4bit"}, search, words=20),
    "lookup": Case("search", "small", LOOKUP, look_up),
    "images": Case("media", VISION_MODEL, RECEIPTS, on_media),
    "images-tower": Case("media", VISION_MODEL, {**RECEIPTS, "media.train": "tower"}, on_media),
    "speech": Case("media", SPEECH_MODEL, DICTATION, on_clips),
    "step-down": Case("recovery", "small", FOUR_AT_ONCE, step_down, words=45),
    "resume": Case("recovery", "small", steps=resume, words=20),
    "merge": Case("merge", "large", steps=merge, words=10),
    "memory": Case("memory", "large", LONG_ROWS, hold_to_estimate, words=200),
    "sft-4bit-bf16": Case("memory", "large", {"training.mixed_precision": "bf16"}, dtype_on_t4=None),
    "generation": Case("generation", "large", steps=generate, words=10),
    "speed": Case("speed", "large", steps=race_plain_trl),
    **{
        name: Case(
            name.replace("_", "-"),
            model,
            {"training.speedups": [name], **changes},
            on_and_off,
            words=120,
            dtype_on_t4="torch.float32" if name == "float16_matmuls" else "torch.float16",
        )
        for name, (model, changes) in SPEEDUPS.items()
    },
}
PIECES = {case.piece: [name for name in CASES if CASES[name].piece == case.piece] for case in CASES.values()}
