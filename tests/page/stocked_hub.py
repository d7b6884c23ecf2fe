"""Fills a stand-in Hub with what the presets name."""

from notebook_builder import Recipe
from notebook_builder.recipe.inputs import EMBEDDER, ENCODER
from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL
from tests.support.tiny_encoders import make_encoder_tokenizer, make_tiny_encoder
from tests.support.tiny_media import make_tiny_vision_model, make_tiny_whisper, make_whisper_tokenizer
from tests.support.tiny_models import make_tiny_tokenizer

MODELS = {
    "Qwen/Qwen3-8B": "qwen3",
    "Qwen/Qwen3-1.7B": "qwen3",
    "Qwen/Qwen3-4B-Instruct-2507": "qwen3_2507",
    "Qwen/Qwen2.5-1.5B-Instruct": "qwen2_5",
}


def stock(hub, folder, make=make_tiny_tokenizer):
    for name, family in MODELS.items():
        hub.add_model(name, make(folder / name, family))
    make_encoder = make_encoder_tokenizer if make is make_tiny_tokenizer else make_tiny_encoder
    hub.add_model(ENCODER, make_encoder(folder / "encoder", "bert", "mean"))
    hub.add_model(EMBEDDER, make_encoder(folder / "embedder", "bert"))
    weights = make is not make_tiny_tokenizer
    hub.add_model(VISION_MODEL, make_tiny_vision_model(folder / "vision", "qwen3_vl", weights))
    hub.add_model(SPEECH_MODEL, (make_tiny_whisper if weights else make_whisper_tokenizer)(folder / "speech"))
    rows = [
        {
            "instruction": f"Write a short story about the weather on day {day}.",
            "context": "",
            "response": "It rained in the morning. " + "Then the sun came out. " * (1 + day * day % 7),
            "category": "creative_writing",
        }
        for day in range(60)
    ]
    hub.add_dataset(Recipe().data.source, {"train": rows})
    sums = [
        {
            "question": f"Ann has {n} pens and buys 2. How many now?",
            "answer": f"{n} + 2 = {n + 2}\n#### {n + 2}",
        }
        for n in range(20)
    ]
    hub.add_dataset(Recipe(method="grpo").data.source, {"train": sums}, "main")
