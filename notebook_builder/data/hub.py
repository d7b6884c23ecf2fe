"""A Hub data set as a Source: its configs, splits, size and first rows, or what the catalog knows of it."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any
from urllib.parse import unquote

from cachetools import TLRUCache, cached

from lora_kit.io.column_finder import list_columns
from lora_kit.io.splits import choose_split
from lora_kit.io.table import Table

from ..catalog.datasets import CatalogDataset, find_dataset
from ..recipe import DataOptions, Fix
from .hub_media import as_media_table
from .media import with_media
from .records import DataNeeds, RowMapping, Source, in_plain_form, mapping_options, with_mapping, with_table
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


def load_hub_source(address: HubAddress, options: DataOptions, needs: DataNeeds, evaluation: bool) -> Source:
    training = parse_hub_address(options.source)
    shares_training = evaluation and training is not None and training.id == address.id
    split = options.eval_split if evaluation else options.split
    if not evaluation:
        config = options.config or address.config
    else:  # data.config belongs to the training data; another data set names its own in its address.
        config = address.config or (options.config or training.config if training and shares_training else "")
    address = HubAddress(address.id, config, address.split if split == "auto" else split)
    key = (
        viewer_endpoint(),
        address,
        needs,
        evaluation,
        shares_training,
        mapping_options(options, evaluation),
    )
    return _look_up(key, _Lookup(address, options, needs, evaluation, shares_training))


@cached(_sources, key=lambda key, _: key, lock=Lock())
def _look_up(key: Hashable, lookup: "_Lookup") -> Source:
    return lookup.source()


@dataclass(frozen=True)
class _Lookup:
    address: HubAddress
    options: DataOptions
    needs: DataNeeds
    evaluation: bool
    shares_training: bool

    @property
    def known(self) -> CatalogDataset | None:
        return find_dataset(self.address.id)

    @property
    def split_key(self) -> str:
        return "data.eval_split" if self.evaluation else "data.split"

    def source(self) -> Source:
        source = Source(
            "hub",
            self.known.id if self.known else self.address.id,
            "data.eval_source" if self.evaluation else "data.source",
            config=self.address.config,
            split=self.address.split or None,
            licence=self.known.licence if self.known else None,
        )
        listing = ask_viewer("splits", dataset=source.name)
        if listing.error_code == "DatasetWithScriptNotSupportedError" or "Python code" in str(
            listing.body.get("error")
        ):
            return source.noting(
                "error",
                "This data set is built by a script, which the datasets library no longer runs. "
                "Use a copy that is stored as Parquet, or export its rows to a file.",
            )
        offered: dict[str, list[str]] = {}
        for entry in _entries(listing.body, "splits"):
            offered.setdefault(str(entry.get("config")), []).append(str(entry.get("split")))
        # A config that the viewer has not processed still loads in the notebook.
        unlisted = [
            entry.get("config") for state in ("pending", "failed") for entry in _entries(listing.body, state)
        ]
        if not offered or source.config in unlisted:
            return self._unseen(source, listing)
        source = self._with_config(replace(source, configs=tuple(offered)))
        if not source.problems:
            source = self._with_split(replace(source, splits=tuple(offered[source.config])), sure=True)
        if any(problem.level == "error" for problem in source.problems):
            return source
        return self._with_first_rows(source)

    def _with_config(self, source: Source) -> Source:
        usual = ["default", self.known and self.known.config, len(source.configs) == 1 and source.configs[0]]
        config = source.config or next((name for name in source.configs if name in usual), "")
        if config in source.configs:
            return replace(source, config=config)
        fault = f"It has no config {config!r:.60}." if config else "It has several configs."
        names = source.configs[:MAX_FIXES]
        if self.evaluation and not self.shares_training:
            message = (
                f"{fault} Give the address of its viewer page for one of {list_columns(source.configs)}."
            )
            pages = {name: f"https://huggingface.co/datasets/{source.name}/viewer/{name}" for name in names}
            return source.noting(
                "error", message, "", *(Fix(f"Use {n}", {source.key: pages[n]}) for n in names)
            )
        message = f"{fault} Set data.config to one of {list_columns(source.configs)}."
        return source.noting(
            "error", message, "data.config", *(Fix(f"Use {n}", {"data.config": n}) for n in names)
        )

    def _with_split(self, source: Source, sure: bool) -> Source:
        word = self.needs.split_word
        split = source.split or choose_split(source.splits, self.evaluation, word)
        if self.shares_training and not source.split and split == choose_split(source.splits, prefer=word):
            message = "It has no split to measure on. Clear data.eval_source to hold out some training rows."
            return source.noting(
                "error" if sure else "warning", message, "", Fix("Hold out rows", {source.key: ""})
            )
        if split not in source.splits:
            fault = f"It has no split {split!r}." if split else "No split has a usual name."
            fault = fault if sure else f"The catalog knows no split {split!r} of it." if split else fault
            message = f"{fault} Set {self.split_key} to one of {list_columns(source.splits)}."
            fixes = (Fix(f"Use {name}", {self.split_key: name}) for name in source.splits[:MAX_FIXES])
            return source.noting("error" if sure else "warning", message, self.split_key, *fixes)
        if not source.split and split != ("test" if self.evaluation else "train"):
            source = source.noting(
                "notice", f"The split {split!r} is used, of {list_columns(source.splits)}.", self.split_key
            )
        return replace(source, split=split)

    def _with_first_rows(self, source: Source) -> Source:
        where = {"dataset": source.name, "config": source.config}
        size = ask_viewer("size", **where).body
        if not size.get("partial"):  # The viewer counts only the start of a very large data set.
            counts = {
                entry.get("split"): entry.get("num_rows") for entry in _entries(size.get("size"), "splits")
            }
            source = replace(source, total=counts.get(source.split))
        where["split"] = source.split or ""
        page = ask_viewer("first-rows", **where)
        if any(entry.get("truncated_cells") for entry in _entries(page.body, "rows")):
            page = ask_viewer("rows", **where, offset=0, length=WHOLE_ROWS)
        whole = [
            e
            for e in _entries(page.body, "rows")
            if isinstance(e.get("row"), dict) and not e.get("truncated_cells")
        ]
        if not whole:
            return self._unseen(source, Answer())
        types = {str(entry.get("name")): entry.get("type") for entry in _entries(page.body, "features")}
        records = [_as_loaded(entry["row"], types) for entry in whole]
        numbers = [entry.get("row_idx", at) + 1 for at, entry in enumerate(whole)]
        table = Table(list(types or records[0]), records, numbers, "row")
        if found := with_media(source, as_media_table(table, types), self.options):
            source = found
        else:
            source, table = in_plain_form(source, table, self.options)
            source = with_mapping(source, table.records, self.options, self.needs)
            if source.mapping:
                source = replace(source, mapping=_for_arrow(source.mapping, types))
            source = with_table(self._with_catalog_figures(source), table)
        if source.mapping and (source.total is None or source.total > len(records)):
            return source.noting("notice", f"Only its first {len(records)} rows were checked here.")
        return source

    def _unseen(self, source: Source, answer: Answer) -> Source:
        known, unchecked = (
            self.known,
            "rows and lengths" if source.splits else "splits, columns, rows and lengths",
        )
        if known and source.config in ("", known.config or "default"):
            unchecked = "rows and lengths"
            if not source.splits:
                source = replace(source, config=known.config, splits=tuple(known.splits))
                source = self._with_split(
                    replace(source, configs=(known.config,) if known.config else ()), sure=False
                )
            source = with_mapping(replace(source, columns=known.columns), [], self.options, self.needs)
            # The catalog may not list every column, so it cannot prove the user wrong.
            doubts = tuple(replace(p, level="warning") if p.level == "error" else p for p in source.problems)
            mapping = source.mapping and _for_arrow(source.mapping, {})
            source = self._with_catalog_figures(replace(source, problems=doubts, mapping=mapping))
        if answer.status in (401, 403, 404):
            return source.noting(
                "warning",
                f"The Hub does not show this data set: it is private, gated or misspelt. Its {unchecked} "
                "were not checked. If it is private or gated, the notebook needs your HF_TOKEN secret.",
            )
        return source.noting(
            "notice", f"The Hub's preview is out of reach, so its {unchecked} were not checked."
        )

    def _with_catalog_figures(self, source: Source) -> Source:
        known = self.known
        if not known or source.config != (known.config or source.config):
            return source
        source = replace(source, total=source.total or known.splits.get(source.split or ""))
        if self.options.prompt_column or self.options.response_column or self.options.prompt_template:
            return source  # The published lengths are those of the usual columns.
        if source.shape == "prompts":  # They count the answers too.
            return source
        return replace(source, mean_tokens=known.mean_tokens, max_tokens=known.max_tokens)


def _entries(body: object, name: str) -> list[dict[str, Any]]:
    found = body.get(name) if isinstance(body, dict) else None
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []


def _as_loaded(row: dict[str, Any], types: dict[str, Any]) -> dict[str, Any]:
    """The viewer writes a time as 2024-01-02T03:04:00. In the notebook it prints with a space."""
    kinds = {name: str(kind.get("dtype")) for name, kind in types.items() if isinstance(kind, dict)}
    times = [name for name in row if kinds.get(name, "").startswith("timestamp") and row[name]]
    return row | {name: str(row[name]).replace("T", " ") for name in times}


def _for_arrow(mapping: RowMapping, types: dict[str, Any]) -> RowMapping:
    """Arrow fills absent fields with None and stores a class as its number. The mapping undoes both."""
    function, arguments = mapping
    if function == "from_messages":
        return function, {**arguments, "drop_nulls": True}
    answers = types.get(arguments.get("response") or arguments.get("answer", ""))
    if function == "from_labelled_text" and isinstance(answers, dict):
        answers = answers.get("feature", answers)  # A list of classes.
    if (
        function in ("from_prompts", "from_labelled_text")
        and isinstance(answers, dict)
        and answers.get("names")
    ):
        return function, {**arguments, "classes": answers["names"]}
    if (
        function in ("from_columns", "from_alpaca", "from_template")
        and isinstance(answers, dict)
        and answers.get("names")
    ):
        asked = [
            "{" + arguments[part] + "}" for part in ("prompt", "instruction", "context") if part in arguments
        ]
        kept = {part: arguments[part] for part in ("response", "system") if part in arguments}
        return "from_classes", {
            "template": arguments.get("template", "\n\n".join(asked)),
            **kept,
            "classes": answers["names"],
        }
    return mapping
