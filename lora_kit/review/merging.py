"""Putting corrections and new rows among the earlier rows, and saying what has changed."""

import json
import re
from collections import ChainMap, Counter
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Generic, TypeVar

from ..io.answer_kinds import last_answer
from ..io.label_names import (
    MAX_UNKNOWN_LABELS,
    MIN_NEW_LABEL_ROWS,
    describe_misspelt,
    fold_label,
    is_unlabelled,
    nearest_label,
)
from ..io.notes import Level, count_of, some_names
from ..io.spellings import respelled
from ..io.table import Table
from ..io.targets import OneLabel, SeveralLabels, TargetError, find_targets, is_list, split_labels
from ..io.types import Row
from ..kinds.dataset import Dataset
from ..kinds.holding_out import stable_key
from ..kinds.known import kind_of
from ..tokens.classifying import texts_to_classify
from .edits import OPTION, Edit
from .row_ids import RowId, mark_of, plain_cell

Data = TypeVar("Data", bound=Dataset)
MAX_NOTES = 20  # Of one kind.


def label_targets(dataset: Dataset) -> OneLabel | None:
    """Where the answers are labels."""
    kind = kind_of(dataset)
    if dataset.rows and kind.may_have_labels and "messages" in dataset.rows[0]:
        with suppress(TargetError):
            if dataset.shape == "classes" or kind.find_answers(dataset.rows, "auto") == "labels":
                problem_type = "auto" if dataset.shape == "classes" else OneLabel.problem_type
                return (
                    found if isinstance(found := find_targets(dataset.rows, problem_type), OneLabel) else None
                )
    return None


def content_of(row: Row) -> int:
    return hash(json.dumps(row, sort_keys=True))


class Merger(Generic[Data]):
    """`merged` starts as a copy of the dataset, which stays as it is."""

    def __init__(self, dataset: Data) -> None:
        own = {
            name: copy(getattr(dataset, name)) for name in ("rows", "numbers", "notes", "records", "sides")
        }
        self.merged, self.first_rows = replace(dataset, **own), dataset.rows
        self.places: dict[str, list[int]] = {}
        for at, row in enumerate(dataset.rows):
            self.places.setdefault(stable_key(row), []).append(at)
        self.targets = label_targets(dataset)
        self.labels = [*dataset.options.labels, *(self.targets.labels if self.targets else ())]
        self.edited: dict[int, Edit] = {}  # By the place of the row.
        self.new_labels: list[str] = []
        self.repeats, self.noted = 0, Counter[str]()

    def note(self, code: str, message: str, level: Level = "error") -> None:
        self.noted[code] += 1
        if self.noted[code] <= MAX_NOTES:
            self.merged.note(code, message, OPTION, level)

    def answers_of(self, key: str) -> list[str]:
        return [last_answer(self.merged.rows[at]) for at in self.places.get(key, ())]

    def take_column_names(self, table: Table, ids: Sequence[tuple[int, RowId]], answers: str) -> None:
        """Rows that travelled in a notebook have lost the names of their columns, which the sheet still has."""
        function, arguments = self.merged.mapping or ("", {})
        if "chat" not in arguments and function != "from_messages":
            return
        for record, key in (
            (table.records[at], row_id.key) for at, row_id in ids if row_id.key in self.places
        ):
            row = self.merged.rows[self.places[key][0]]
            by_text = {
                record.get(column): column for column in table.columns if isinstance(record.get(column), str)
            }
            names = [by_text.get(text) for text in texts_to_classify(row)]
            if (
                all(names)
                and len(row["messages"]) == len(names) + 1
                and ("chat" in arguments or len(names) == 1)
            ):
                columns = dict(zip(("prompt", "second"), names, strict=False), response=answers)
                others = {name: value for name, value in arguments.items() if name == "optional"}
                self.merged.mapping = function.replace("from_messages", "from_columns"), columns | others
                return

    def labels_in(self, answer: str) -> list[str]:
        if not isinstance(self.targets, SeveralLabels):
            return [answer] if self.labels and answer else []
        if answer in self.labels or is_list(answer):
            return split_labels(answer, "")
        # As the file parts them, or as the suggestions do.
        marks = filter(None, (self.targets.separator, ";"))
        return split_labels(re.sub("|".join(map(re.escape, marks)), "\0", answer), "\0")

    def as_the_rows_have_it(self, answer: str) -> str:
        usual = {fold_label(plain_cell(label)): label for label in self.labels}
        labels = [
            label if label in self.labels else usual.get(fold_label(plain_cell(label)), label)
            for label in self.labels_in(answer)
        ]
        if not isinstance(self.targets, SeveralLabels):
            return labels[0] if labels else answer
        labels.sort()
        return self.targets.separator.join(labels) if self.targets.separator else json.dumps(labels)

    def without_misspelt(self, edits: list[Edit]) -> list[Edit]:
        """Any other label that the rows lack is a new one."""
        known, unknown = {fold_label(plain_cell(label)) for label in self.labels}, dict[str, list[Edit]]()
        for edit in edits:
            for label in self.labels_in(edit.answer):
                if fold_label(plain_cell(label)) not in known:
                    unknown.setdefault(label, []).append(edit)
        if len(unknown) > MAX_UNKNOWN_LABELS:
            self.new_labels += unknown
            return edits
        misspelt: set[Edit] = set()
        for label, own in sorted(unknown.items(), key=lambda item: -len(item[1])):
            if len(own) < MIN_NEW_LABEL_ROWS and (meant := nearest_label(label, self.labels)):
                self.note(
                    "misspelt_label", describe_misspelt(label, " and ".join(e.place for e in own), meant)
                )
                misspelt.update(own)
            elif fold_label(label) not in map(fold_label, self.new_labels):
                self.labels.append(label)
                self.new_labels.append(label)
        return [edit for edit in edits if edit not in misspelt]

    def correct(self, edits: list[Edit]) -> None:
        for edit in self.without_misspelt(edits):
            self.apply(edit._replace(answer=self.as_the_rows_have_it(edit.answer)))

    def apply(self, edit: Edit) -> None:
        rows, places, shown = self.merged.rows, self.places[edit.key], edit.row_id and edit.row_id.answer
        seen = [at for at in places if mark_of(last_answer(rows[at])) == shown]
        if not (self.labels or seen) and len(places) > 1:
            if edit.answer not in self.answers_of(edit.key):
                self.note("rows_not_found", f"No row has the answer that {edit.place} corrects.", "warning")
            return
        for at in places if self.labels or not seen else seen:
            if (old := last_answer(rows[at])) == edit.answer:
                continue
            if not seen and (other := self.edited.get(at)):
                sides = " and ".join(f"{each.answer!r:.80} on {each.place}" for each in (other, edit))
                self.note("conflicting_corrections", f"One row is given both {sides}. Keep one of the two.")
                return
            if shown and not seen:
                message = f"{edit.place} replaces {old!r:.80}, which its row was given after that sheet was written."
                self.note("correction_replaced", f"{edit.answer!r:.80} on {message}", "warning")
            if not old and edit.row_id:  # Rows that were chosen for being hard would bias the verdict.
                self.merged.sides[edit.key] = edit.row_id.held_out
            rows[at], self.edited[at] = with_answer(rows[at], edit.answer), edit

    def add(self, name: str, more: Dataset, corrects: bool) -> None:
        """With `corrects`, a row that asks as an earlier one does gives that its answer."""
        merged, earlier = self.merged, set(map(content_of, self.merged.rows))
        start = max([*merged.numbers, *(n for each in merged.left_out.values() for n in each)], default=0)
        rows = [(number, row) for number, row in more.numbered if content_of(row) not in earlier]
        self.repeats += len(more.rows) - len(rows)
        edits = [
            Edit(stable_key(row), last_answer(row) if corrects else "", name, f"{more.unit} {number}")
            for number, row in rows
        ]
        sound, known = set(self.without_misspelt(edits)), set(self.places) if corrects else set()
        for (number, row), edit in zip(rows, edits, strict=True):
            if edit in sound and edit.key in known and edit.answer:
                self.apply(edit._replace(answer=self.as_the_rows_have_it(edit.answer)))
            elif edit in sound and edit.key not in known:
                self.places.setdefault(edit.key, []).append(len(merged.rows))
                if edit.answer:  # So that another answer in a further file is a conflict.
                    self.edited[len(merged.rows)] = edit
                merged.rows.append(row)
                merged.numbers.append(start + number)
                if number in more.records:
                    merged.records[start + number] = more.records[number]
        if merged.numbers and merged.numbers[-1] > start:
            self.note("rows_joined", f"The rows of {name} count from {start + 1:,}.", "notice")
        merged.documents += tuple(each._replace(first=start + each.first) for each in more.documents)
        if more.media:
            merged.media = ChainMap(merged.media, more.media)  # type: ignore[arg-type]

    def summarise(self) -> None:
        rows, first = self.merged.rows, self.first_rows
        changed = [at for at in self.edited if at < len(first) and rows[at] != first[at]]
        corrected = [at for at in changed if not is_unlabelled(first[at])]
        counts = {
            "corrected": len(corrected),
            "labelled": len(changed) - len(corrected),
            "added": len(rows) - len(first),
            "there already": self.repeats,
        }
        said = [f"{count_of(count, 'row')} {what}" for what, count in counts.items() if count]
        message = f"What changed: {', '.join(said)}."
        if corrected:
            moves = Counter((last_answer(first[at]), last_answer(rows[at])) for at in corrected).most_common(
                3
            )
            message += (
                f" Among the corrections: {'; '.join(f'{a!r:.40} to {b!r:.40}' for (a, b), _ in moves)}."
            )
        if self.new_labels:
            message += f" New labels: {some_names(self.new_labels, 20)}."
        if changed or len(rows) > len(first):
            self.note("rows_changed", message, "notice")
        elif not any(note.level == "error" for note in self.merged.notes):
            message = "No row has changed. An untouched suggestion is not taken: copy it into the column of answers."
            self.note("nothing_changed", message, "warning")


def with_answer(row: Row, answer: str) -> Row:
    if is_unlabelled(row):
        return {"messages": [*row["messages"][:-1], {"role": "assistant", "content": answer}]}
    return respelled(row, answer)
