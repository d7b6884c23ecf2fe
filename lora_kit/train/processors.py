"""The files of a vision model's processor: its chat template, and how it scales images."""

import json
from pathlib import Path

from transformers import PreTrainedTokenizerBase
from transformers.utils import cached_file

from ..tokens.image_layouts import ImageLayout


def file_of_model(model_id: str, revision: str | None, name: str) -> str | None:
    return cached_file(model_id, name, revision=revision, _raise_exceptions_for_missing_entries=False)


def use_processor_template(tokenizer: PreTrainedTokenizerBase, model_id: str, revision: str | None) -> None:
    """In older models, only the processor's chat template knows of images."""
    if file := file_of_model(model_id, revision, "chat_template.json"):
        tokenizer.chat_template = json.loads(Path(file).read_bytes())["chat_template"]
    if not tokenizer.chat_template:
        raise RuntimeError(f"{model_id} has no chat template. Choose its instruction-tuned version.")


def save_processor(layout: ImageLayout, model_id: str, revision: str | None, folder: Path) -> None:
    """The model's own settings with the layout's, so that AutoProcessor scales images as training did."""
    for name in ("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"):
        if file := file_of_model(model_id, revision, name):
            settings = json.loads(Path(file).read_bytes())
            (settings if name.startswith("pre") else settings.get("image_processor", {})).update(
                layout.options
            )
            (folder / name).write_text(json.dumps(settings, indent=2), encoding="utf-8")
