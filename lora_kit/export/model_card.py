"""The README.md that goes with an adapter. It holds settings and measures, never rows."""

import json
from contextlib import suppress
from pathlib import Path

import huggingface_hub
import pandas
from huggingface_hub import ModelCardData
from transformers.utils import cached_file

from ..evaluate.report import library_versions
from ..train.files import atomic_write
from ..train.identity import plain_value
from ..train.runs import Run


def card_header(base: str, revision: str, **fields: str | list[str]) -> ModelCardData:
    """The metadata of a model card, with the base model's licence."""
    header = huggingface_hub.ModelCardData(base_model=None if Path(base).is_dir() else base)
    vars(header).update(fields, library_name="peft")
    with suppress(Exception):  # No card, or the Hub is out of reach: not worth the run.
        card = huggingface_hub.ModelCard.load(cached_file(base, "README.md", revision=revision)).data
        vars(header).update({key: value for key, value in card.to_dict().items() if "license" in key})
    return header


def write_model_card(
    run: Run,
    header: ModelCardData,
    scores: pandas.DataFrame,
    usage: str,
    remarks: str = "",
    **details: object,
) -> None:
    """Write README.md into the output folder and the adapter. `details` join the settings under Recipe."""
    folder = run.folder
    recipe = {**details, "steps": run.progress["steps"], **run.settings, "versions": library_versions()}
    table = (scores.columns, ["---"] * scores.shape[1], *scores.to_numpy())
    results = [f"| {' | '.join(line)} |" for line in table]
    sections = [
        f"---\n{header.to_yaml()}\n---",
        f"# A LoRA adapter for `{header.base_model or 'a local model'}`",
        f"The licence of its base model and the terms of its data apply. {remarks}".strip(),
        "## Results on held-out rows",
        "No rows were held out." if scores.empty else "\n".join(results),
        f"## Use\n\n```python\n{usage}\n```",
        f"## Recipe\n\n```json\n{json.dumps(recipe, indent=2, default=plain_value)}\n```\n",
    ]
    for place in (folder, folder / "adapter"):
        with atomic_write(place / "README.md") as card:
            card.write_text("\n\n".join(sections), encoding="utf-8")
