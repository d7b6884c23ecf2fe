"""Images and audio. Each file is decoded as it is read, so that a broken one is named early."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count

from ..io.archives import Archive
from ..io.column_finder import ColumnFinder
from ..io.notes import Note, count_of
from ..io.overlap import MIN_PROMPTS, turn_key
from ..io.rewriting import rewrite_table
from ..io.rows import sample_rows
from ..io.table import Progress, Table
from ..io.types import Media, Row
from ..media.columns import MediaKind, recognise_media
from ..media.rows import from_media
from ..media.store import Check, MediaStore, media_of
from ..media.taking import Span, Taker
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
    def file_check(self, resolution: int) -> Check:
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
        table = rewrite_table(table, options, only_annotations=True)
        dataset.describe_table(table)
        dataset.shape = self.name
        find = ColumnFinder([column for column in table.columns if column not in columns], table.sample())
        arguments = recognise_media(find, self.name, columns, options)
        dataset.notes += find.notes
        dataset.mapping, dataset.media = ("from_media", arguments), store.files
        taker = Taker(store, archive, table, columns)

        def take(cell: object, folder: str, span: Span | None) -> Media:
            if progress:
                progress(next(taken))
            return taker(cell, folder, span)

        # Decoding is slow, so the sample is drawn before it.
        sample = table.subset(sample_rows(list(range(len(table.records))), options.max_rows, options.seed))
        dataset.add_rows(sample, partial(from_media, take=take, **arguments))  # type: ignore[arg-type]

    def check(self, dataset: Dataset) -> Iterator[Note]:
        for check in (check_repeats, check_turn_order, check_garbled, check_leftovers, check_weights):
            yield from check(dataset)
        yield from self._check_copies(dataset)

    def _check_copies(self, dataset: Dataset) -> Iterator[Note]:
        """An image may have several captions, but its copy in another label's folder is a mistake."""
        first: dict[tuple[int, ...], tuple[str, str]] = {}
        found = []
        for row in dataset.rows:
            *asked, answer = row["messages"]
            files = media_of(asked)
            own = ", ".join(each["name"] for each in files), answer["content"]
            earlier = first.setdefault(tuple(map(turn_key, asked)), own)
            if files and earlier[1] != own[1] and (earlier[0] != own[0] or self.name == "audio"):
                found.append(" and ".join(f"{name!r:.80} has {text!r:.60}" for name, text in (earlier, own)))
        if found:
            message = f"{count_of(len(found), 'row')} with an earlier row's {self.name} but another answer"
            yield Note("conflicting_answers", f"{message}: {'; '.join(found[:3])}.", level="warning")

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
    def file_check(self, resolution: int) -> Check:
        from ..media.images import check_image

        return partial(check_image, resolution=resolution)

    def as_record(self, row: Row) -> Mapping[str, object]:
        turns = [
            {name: value for name, value in in_parts(turn).items() if name != "media"}
            for turn in row["messages"]
        ]
        return {"messages": turns, IMAGES_COLUMN: [each["name"] for each in media_of(row["messages"])]}


class Audio(MediaFiles):
    def file_check(self, resolution: int) -> Check:
        from ..media.audio import check_audio

        return check_audio

    def as_record(self, row: Row) -> Mapping[str, object]:
        return {"audio": media_of(row["messages"])[0]["name"], "text": row["messages"][-1]["content"]}


IMAGES = Images("image", ("image",))
AUDIO = Audio("audio", ("audio",), may_have_labels=False)
MEDIA_KINDS: dict[str, MediaFiles] = {kind.name: kind for kind in (IMAGES, AUDIO)}
