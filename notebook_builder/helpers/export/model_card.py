"""The README.md that goes with an adapter. It holds settings and measures, never rows."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas
from huggingface_hub import ModelCard, ModelCardData, hf_hub_download

from ..training.files import writing


def card_header(base: str, revision: str, **fields: object) -> ModelCardData:
    """With the base model's licence."""
    licence, local = {}, Path(base).is_dir()
    with suppress(Exception):  # No card, or the Hub is out of reach: not worth the run.
        card = Path(base, "README.md") if local else hf_hub_download(base, "README.md", revision=revision)
        licence = {
            key: value for key, value in ModelCard.load(card).data.to_dict().items() if "license" in key
        }
    return ModelCardData(**licence, base_model=None if local else base, library_name="peft", **fields)


def fenced(language: str, text: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"


def write_model_card(
    folder: Path, header: ModelCardData, scores: pandas.DataFrame, usage: str, recipe: Mapping[str, object]
) -> None:
    results = [f"| {' | '.join(line)} |" for line in (scores.columns, ["---"] * 3, *scores.to_numpy())]
    name = re.sub(r"[^\w .-]", " ", folder.resolve().name)
    sections = [
        f"---\n{header.to_yaml()}\n---\n\n# {name}",
        f"A LoRA adapter. The base model's licence ({header.license or 'see its page'}) and the data's terms apply.",
        "## Results on held-out rows\n\n"
        + ("No rows were held out." if scores.empty else "\n".join(results)),
        "## Use\n\n" + fenced("python", usage),
        "## Recipe\n\n" + fenced("json", json.dumps(recipe, indent=2)),
    ]
    for place in (folder, folder / "adapter"):
        with writing(place / "README.md") as card:
            card.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
