"""The README.md that goes with an adapter. It holds settings and metrics, never rows."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from transformers.utils import cached_file

from ..evaluate.metric import Metric, Outcome
from ..evaluate.pooling import with_folds
from ..evaluate.report import library_versions
from ..evaluate.tables import score_table
from ..evaluate.verdict import describe_measured
from ..infer.config import PredictorConfig
from ..tasks.task import Task
from ..train.files import atomic_write
from ..train.identity import plain_value
from ..train.runs import Run
from .usage import describe_limits, describe_use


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


def describe_plain_use(task: Task, adapter: Path, config: PredictorConfig, merged: bool) -> str:
    commit = f" at commit `{config.revision}`" if config.revision else ""
    rounded = ", which was quantized as Recipe says" if config.quantization else ""
    text = f"This is an ordinary PEFT adapter for `{task.predictor_class.loader}`, on its base model{commit}{rounded}."
    if merged and task.has_pipeline:
        text += f' A run\'s folder `merged` needs transformers alone: `pipeline("{task.pipeline_tag}", "merged")`.'
    if (head := adapter / "head.json").exists() and json.loads(head.read_bytes())["pooling"] == "mean":
        text += (
            " Its head reads the mean of the tokens, which a merged model does too, and PEFT alone does not."
        )
    limits = [*describe_limits(config), *task.export_limits()]
    return text + "".join(f"\n\nPlain PEFT, a merged model or Ollama cannot {limit}." for limit in limits)


def write_model_card(
    run: Run,
    task: Task,
    metrics: Sequence[Metric],
    before: Outcome,
    after: Outcome,
    method: str,
    dataset: str | None = None,
    repository: str = "",
    merged: bool = False,
    **details: object,
) -> None:
    """Write README.md into the output folder and the adapter. `details` join the settings under Recipe.

    `dataset` is the id of the Hub data set, and `repository` is where the adapter is published. `merged` says
    that a merged model will lie beside it.
    """
    header, scores = card_header(task, dataset, method), score_table(metrics, *with_folds(run, before, after))
    config = PredictorConfig.read(run.adapter)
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
        *filter(None, [describe_measured(run)]),
        "## Use",
        describe_use(task.predictor_class, config, repository),
        "## Use without lora_kit",
        describe_plain_use(task, run.adapter, config, merged),
        f"## Recipe\n\n```json\n{json.dumps(recipe, indent=2, default=plain_value)}\n```\n",
    ]
    for place in (run.folder, run.adapter):
        with atomic_write(place / "README.md") as card:
            card.write_text("\n\n".join(sections), encoding="utf-8")
