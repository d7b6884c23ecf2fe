"""Images and audio. Each file is decoded as it is read, so that a broken one is named early."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from ..io.archives import Archive
from ..io.notes import Note
from ..io.overlap import MIN_PROMPTS
from ..io.rewriting import with_paths
from ..io.rows import sample_rows
from ..io.table import Progress, Table
from ..io.types import Media, Row
from ..media.columns import MediaKind, kind_of_file, recognise_media
from ..media.rows import from_media
from ..media.store import Check, MediaStore, media_of, take_media
from ..media.tables import some_names
from ..tokens.image_encoder import in_parts
from .checks import check_garbled, check_leftovers, check_repeats, check_turn_order, check_weights
from .dataset import Dataset
from .holding_out import Parts, hold_out_groups, shuffled
from .kind import Kind, fold_prompt

IMAGES_COLUMN = "images"  # As TRL names it.


@dataclass(frozen=True)
class MediaFiles(Kind, ABC):
    name: MediaKind

    @abstractmethod
    def file_check(self) -> Check:
        """It is imported late, since only some notebooks install the packages that it needs."""

    def read_files(
        self,
        dataset: Dataset,
        table: Table,
        columns: list[str],
        archive: Archive | None,
        store: MediaStore,
        progress: Progress | None,
    ) -> None:
        """`columns` hold the files, or name them in `archive`. Raises ShapeError."""
        options, taken = dataset.options, count(1)
        table = with_paths(table, options.columns)
        dataset.describe_table(table)
        dataset.shape = self.name
        arguments = recognise_media(table, self.name, columns, options)
        dataset.mapping, dataset.media = ("from_media", arguments), store.files

        def take(cell: object, folder: str) -> Media:
            if progress:
                progress(next(taken))
            return take_media(store, archive, cell, folder)

        # Decoding is slow, so the sample is drawn before it.
        records, numbers = (
            sample_rows(each, options.max_rows, options.seed) for each in (table.records, table.numbers)
        )
        to_row = partial(from_media, take=take, **arguments)  # type: ignore[arg-type]
        dataset.add_rows(replace(table, records=records, numbers=numbers), to_row)
        if archive and records is table.records and (unused := self._unused_files(archive, dataset.rows)):
            dataset.note("files_not_used", f"No row uses {len(unused):,} of its files: {some_names(unused)}.")

    def _unused_files(self, archive: Archive, rows: list[Row]) -> list[str]:
        """Only in the folders that rows draw on, since another may be the test split."""
        used = {each["name"] for row in rows for each in media_of(row["messages"])}
        folders = set(map(posixpath.dirname, used))
        beside = (name for name in archive.sizes if posixpath.dirname(name) in folders)
        return [name for name in beside if name not in used and kind_of_file(name) == self.name]

    def check(self, dataset: Dataset) -> Iterator[Note]:
        for check in (check_repeats, check_turn_order, check_garbled, check_leftovers, check_weights):
            yield from check(dataset)

    def hold_out(self, rows: list[Row], seed: int, answers: str) -> Parts:
        """The rows of one file stay on one side, whatever they ask."""
        rows, keys = shuffled(rows, seed), []
        for row in rows:
            files = media_of(asked := row["messages"][:-1])
            keys.append(files[0]["key"] if files else fold_prompt(asked))
        if len(set(keys)) < MIN_PROMPTS:
            keys = list(map(str, range(len(rows))))
        return hold_out_groups(rows, keys, by_label=answers == "labels", keep_copies=True)


class Images(MediaFiles):
    def file_check(self) -> Check:
        from ..media.images import check_image

        return check_image

    def as_record(self, row: Row) -> Mapping[str, object]:
        turns = [
            {name: value for name, value in in_parts(turn).items() if name != "media"}
            for turn in row["messages"]
        ]
        return {"messages": turns, IMAGES_COLUMN: [each["name"] for each in media_of(row["messages"])]}


class Audio(MediaFiles):
    def file_check(self) -> Check:
        from ..media.audio import check_audio

        return check_audio

    def as_record(self, row: Row) -> Mapping[str, object]:
        return {"audio": media_of(row["messages"])[0]["name"], "text": row["messages"][-1]["content"]}


IMAGES = Images("image", ("image",))
AUDIO = Audio("audio", ("audio",), may_have_labels=False)
MEDIA_KINDS: dict[str, MediaFiles] = {kind.name: kind for kind in (IMAGES, AUDIO)}
