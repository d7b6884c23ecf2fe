"""A Hub data set as a Source: its configs, splits, size and first rows, or what the catalog knows of it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from urllib.parse import unquote

from cachetools import TLRUCache

from lora_kit.io.column_finder import list_columns
from lora_kit.io.hub_tables import class_names, hub_table
from lora_kit.io.notes import Level
from lora_kit.io.options import ReadOptions
from lora_kit.io.splits import choose_split
from lora_kit.io.table import Table
from lora_kit.io.types import Record
from lora_kit.kinds.loading import load_rows

from ..catalog.datasets import find_dataset
from ..recipe import DataOptions
from .cache import remembered
from .media import new_store, with_viewer_files
from .records import Source
from .viewer import KEEP_SECONDS, RETRY_SECONDS, Answer, ask_viewer, viewer_endpoint

HUB_ID = r"[A-Za-z0-9][\w.-]{0,95}/\w[\w.-]{0,95}"
HUB_PAGE = re.compile(
    rf"(?:(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/|hf://)datasets/({HUB_ID})"
    r"(?:/viewer/([^/?#]+)(?:/([\w.-]+))?|/viewer|/tree/main|/blob/main/README\.md)?/?(?:[?#].*)?",
    re.ASCII,
)
MAX_FIXES = 6
WHOLE_ROWS = 20  # Asked for when the first rows come with their long cells cut.

_sources: TLRUCache[Hashable, Source] = TLRUCache(
    32, lambda _, source, now: now + (KEEP_SECONDS if source.rows else RETRY_SECONDS)
)


@dataclass(frozen=True)
class HubAddress:
    id: str
    config: str = ""
    split: str = ""


def parse_hub_address(place: str, bare_id: bool = True) -> HubAddress | None:
    """From the address of a data set's page, which may name a config and a split, or from a bare id."""
    if page := HUB_PAGE.fullmatch(place):
        return HubAddress(page[1], unquote(page[2] or ""), page[3] or "")
    return HubAddress(place) if bare_id and re.fullmatch(HUB_ID, place, re.ASCII) else None


def load_hub_source(address: HubAddress, data: DataOptions, options: ReadOptions) -> Source:
    training = parse_hub_address(data.source)
    shares_training = options.evaluation and training is not None and training.id == address.id
    split = data.eval_split if options.evaluation else data.split
    if not options.evaluation:
        config = data.config or address.config
    else:  # data.config belongs to the training data; another data set names its own in its address.
        config = address.config or (data.config or training.config if training and shares_training else "")
    address = HubAddress(address.id, config, address.split if split == "auto" else split)
    return _look_up(address, replace(options, max_test_rows=0), shares_training)


@remembered(_sources, key=lambda *arguments: (viewer_endpoint(), *arguments))
def _look_up(address: HubAddress, options: ReadOptions, shares_training: bool) -> Source:
    known = find_dataset(address.id)
    name, licence = (known.id, known.licence) if known else (address.id, None)
    source = Source(
        name, options, kind="hub", config=address.config, split=address.split or None, licence=licence
    )
    listing = ask_viewer("splits", dataset=name)
    if listing.error_code == "DatasetWithScriptNotSupportedError" or "Python code" in str(
        listing.body.get("error")
    ):
        message = (
            "This data set is built by a script, which the datasets library no longer runs. "
            "Use a copy that is stored as Parquet, or export its rows to a file."
        )
        source.note("dataset_script", message, level="error")
        return source
    offered: dict[str, list[str]] = {}
    for entry in _entries(listing.body, "splits"):
        offered.setdefault(str(entry.get("config")), []).append(str(entry.get("split")))
    # A config that the viewer has not processed still loads in the notebook.
    unlisted = [
        entry.get("config") for state in ("pending", "failed") for entry in _entries(listing.body, state)
    ]
    if not offered or source.config in unlisted:
        return _unseen(source, listing, shares_training)
    source.configs = tuple(offered)
    if _choose_config(source, shares_training):
        source.splits = tuple(offered[source.config])
        if _choose_split(source, shares_training, "error"):
            return _with_first_rows(source)
    return source


def _choose_config(source: Source, shares_training: bool) -> bool:
    """Sets it, or notes why it cannot be set."""
    known = find_dataset(source.name)
    usual = ["default", known and known.config, len(source.configs) == 1 and source.configs[0]]
    config = source.config or next((name for name in source.configs if name in usual), "")
    if config in source.configs:
        source.config = config
        return True
    fault = f"It has no config {config!r:.60}." if config else "It has several configs."
    option, advice, prefix = "config", "Set data.config to", ""
    if source.options.evaluation and not shares_training:
        option, advice = "source", "Give the address of its viewer page for"
        prefix = f"https://huggingface.co/datasets/{source.name}/viewer/"
    choices = {f"Use {name}": {option: prefix + name} for name in source.configs[:MAX_FIXES]}
    source.note(
        "no_such_config", f"{fault} {advice} one of {list_columns(source.configs)}.", option, "error", choices
    )
    return False


def _choose_split(source: Source, shares_training: bool, level: Level) -> bool:
    """Sets it, or notes why it cannot be set. That is only a warning where the splits are the catalog's."""
    word, evaluation, listed = (
        source.options.split_word,
        source.options.evaluation,
        list_columns(source.splits),
    )
    split = source.split or choose_split(source.splits, evaluation, word)
    if shares_training and not source.split and split == choose_split(source.splits, prefer=word):
        message = "It has no split to measure on. Clear data.eval_source to hold out some training rows."
        source.note("no_eval_split", message, "source", level, {"Hold out rows": {"source": ""}})
        return False
    if split not in source.splits:
        fault = (
            f"It has no split {split!r}."
            if level == "error"
            else f"The catalog knows no split {split!r} of it."
        )
        advice = f"Set data.{'eval_' if evaluation else ''}split to one of {listed}."
        choices = {f"Use {name}": {"split": name} for name in source.splits[:MAX_FIXES]}
        source.note(
            "no_such_split",
            f"{fault if split else 'No split has a usual name.'} {advice}",
            "split",
            level,
            choices,
        )
        return False
    if not source.split and split != ("test" if evaluation else "train"):
        source.note("split_chosen", f"The split {split!r} is used, of {listed}.", "split")
    source.split = split
    return True


def _with_first_rows(source: Source) -> Source:
    where = {"dataset": source.name, "config": source.config}
    size = ask_viewer("size", **where).body
    for entry in _entries(size.get("size"), "splits"):
        # The viewer counts only the start of a very large data set.
        if entry.get("split") == source.split and isinstance(count := entry.get("num_rows"), int):
            source.total = None if size.get("partial") else count
    where["split"] = source.split or ""
    page = ask_viewer("first-rows", **where)
    if any(entry.get("truncated_cells") for entry in _entries(page.body, "rows")):
        page = ask_viewer("rows", **where, offset=0, length=WHOLE_ROWS)
    features = {str(entry.get("name")): entry.get("type") for entry in _entries(page.body, "features")}
    records: dict[int, Record] = {}
    for at, entry in enumerate(_entries(page.body, "rows")):
        if isinstance(row := entry.get("row"), dict) and not entry.get("truncated_cells"):
            index = given if isinstance(given := entry.get("row_idx"), int) else at
            records[index + 1] = {name: _as_loaded(cell, features.get(name)) for name, cell in row.items()}
    if not records:
        return _unseen(source, Answer())
    source = _with_rows(source, replace(hub_table(list(records.values()), features), numbers=list(records)))
    if source.mapping:
        source.has_classes = bool(class_names(features.get(str(source.mapping[1].get("response")))))
        if source.total is None or source.total > len(records):
            source.note("first_rows_only", f"Only its first {len(records)} rows were checked here.")
    return source


def _unseen(source: Source, answer: Answer, shares_training: bool = False) -> Source:
    known, unchecked = find_dataset(source.name), "rows and lengths"
    if known and source.config in ("", known.config or "default"):
        if not source.splits:
            source.config, source.splits = known.config, tuple(known.splits)
            source.configs = (known.config,) if known.config else ()
            _choose_split(source, shares_training, "warning")
        source = _with_rows(source, Table(list(known.columns), unit="row"))
        # The catalog may not list every column, so it cannot prove the user wrong.
        source.notes = [
            note._replace(level="warning") if note.level == "error" else note for note in source.notes
        ]
    elif not source.splits:
        unchecked = "splits, columns, rows and lengths"
    if answer.status in (401, 403, 404):
        message = (
            f"The Hub does not show this data set: it is private, gated or misspelt. Its {unchecked} "
            "were not checked. If it is private or gated, the notebook needs your HF_TOKEN secret."
        )
        source.note("dataset_not_shown", message, level="warning")
    else:
        source.note(
            "viewer_unreachable", f"The Hub's preview is out of reach, so its {unchecked} were not checked."
        )
    return source


def _with_rows(source: Source, table: Table) -> Source:
    """Also with the catalog's figures."""
    source = source.with_rows_of(load_rows(table, media=new_store, quiet=True, **vars(source.options)))
    known = find_dataset(source.name)
    if known and known.config in ("", source.config):
        source.total = source.total or known.splits.get(source.split or "")
        # The published lengths are those of the usual columns, with their answers.
        if not any(source.options.columns.values()) and source.shape != "prompts":
            source.mean_tokens, source.max_tokens = known.mean_tokens, known.max_tokens
    return source


def _entries(body: object, name: str) -> list[Record]:
    found = body.get(name) if isinstance(body, dict) else None
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _as_loaded(cell: object, feature: object) -> object:
    """The viewer writes a time as 2024-01-02T03:04:00. In the notebook it prints with a space."""
    if cell and isinstance(feature, dict) and str(feature.get("dtype")).startswith("timestamp"):
        return str(cell).replace("T", " ")
    return with_viewer_files(cell, feature)
