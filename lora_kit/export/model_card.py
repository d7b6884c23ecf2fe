"""The README.md that goes with an adapter. It holds settings and metrics, never rows."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from transformers.utils import cached_file

from ..evaluate.metric import Metric, Outcome
from ..evaluate.report import library_versions
from ..evaluate.tables import score_table
from ..evaluate.verdict import BEFORE_LAST_PASS
from ..tasks.task import Task
from ..train.files import atomic_write
from ..train.identity import plain_value
from ..train.runs import Run
from .card_code import CardCode


def card_header(task: Task, dataset: str | None, method: str) -> huggingface_hub.ModelCardData:
    """The card's metadata, with the base model's licence."""
    base = task.env.model_id
    header = huggingface_hub.ModelCardData(
        base_model=None if Path(base).is_dir() else base,
        datasets=[dataset] if dataset else None,
        library_name="peft",
        pipeline_tag=task.pipeline_tag,
        tags=["lora", method],
    )
    with suppress(Exception):  # No card, or the Hub is out of reach: not worth the run.
        card = huggingface_hub.ModelCard.load(cached_file(base, "README.md", revision=task.env.revision)).data
        vars(header).update({key: value for key, value in card.to_dict().items() if "license" in key})
    return header


def write_model_card(
    run: Run,
    task: Task,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    method: str,
    dataset: str | None = None,
    repository: str = "",
    model_kwargs: Mapping[str, object] | None = None,
    **details: object,
) -> None:
    """Write README.md into the output folder and the adapter. `details` join the settings under Recipe.

    `dataset` is the id of the Hub data set, and `repository` is where the adapter is published.
    """
    env, header, scores = task.env, card_header(task, dataset, method), score_table(metrics, before, after)
    usage = task.usage(
        CardCode(run.adapter, task.loader, env.model_id, env.branch, repository, model_kwargs or {})
    )
    recipe = {"rows": len(task.train_rows), **details, **task.card_details(), "steps": run.progress["steps"]}
    recipe |= {**run.settings, "versions": library_versions()}
    table = (scores.columns, ["---"] * scores.shape[1], *scores.to_numpy())
    results = [f"| {' | '.join(line)} |" for line in table]
    sections = [
        f"---\n{header.to_yaml()}\n---",
        f"# A LoRA adapter for `{header.base_model or 'a local model'}`",
        f"The licence of its base model and the terms of its data apply. {task.remarks()}".strip(),
        "## Results on held-out rows",
        "No rows were held out." if scores.empty else "\n".join(results),
        *[BEFORE_LAST_PASS] * run.progress["learned_held_out"],
        f"## Use\n\n```python\n{usage}\n```",
        f"## Recipe\n\n```json\n{json.dumps(recipe, indent=2, default=plain_value)}\n```\n",
    ]
    for place in (run.folder, run.adapter):
        with atomic_write(place / "README.md") as card:
            card.write_text("\n\n".join(sections), encoding="utf-8")
