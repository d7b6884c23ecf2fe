"""The options of training on images and on speech."""

from typing import Literal

from .option import Auto, Section, option

VISION_MODEL, SPEECH_MODEL = "Qwen/Qwen3-VL-2B-Instruct", "openai/whisper-large-v3-turbo"
AUTO_FOR_IMAGES = "auto-images"  # As a model: an image classifier for labels, and else VISION_MODEL.
# By name, the models that only these tasks train.
MEDIA_MODEL_NAME = r"(?i)whisper|dinov2|smolvlm|qwen[\d.]+-vl"


class MediaOptions(Section):
    group = "media"
    methods = ("sft",)

    language: str = option(
        "auto",
        "Spoken language",
        "For speech. With auto, Whisper detects it from the audio.",
        pattern=(r"[A-Za-z][A-Za-z -]{1,30}", "auto, or a language such as German or de"),
    )
    resolution: int | Auto = option(
        "auto",
        "Image resolution",
        "An image keeps about as many pixels as a square with this side. Small print needs more, and each "
        "doubling takes up to four times as long. It also decides whether SmolVLM splits images. A classifier "
        "scales each image to that square.",
        methods=("sft", "classify"),
        low=64,
        high=2048,
        units=("px",),
    )
    train: Literal["auto", "language", "projector", "tower"] = option(
        "auto",
        "Parts to adapt",
        "For images: the language layers; those and the projector, which turns image features into tokens; or "
        "those and the vision tower. The tower is slower, and suits unusual images.",
        expert=True,
    )
