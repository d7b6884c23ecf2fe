"""Which image or audio file a name, an id or a text file belongs to."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress

from ..io.archives import Archive, plain_path
from .columns import kind_of_file

# Of several text files for one image or clip, the first here is its answer.
TEXT_ENDINGS = (".srt", ".vtt", ".txt", ".caption", ".lab", ".text", ".json")
MAX_RIVALS = 50  # Files of one name, among which the words of their folders decide.
MAX_SEARCHED_BYTES = 50_000_000


def stem_of(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0].casefold()


def _words(path: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", path.casefold()))


class FileIndex:
    """Some of an archive's files, by their names without folder and ending."""

    def __init__(self, archive: Archive, names: list[str]) -> None:
        self.archive, self.names = archive, names
        self.folders = Counter(map(posixpath.dirname, names))
        self.folder_names = {posixpath.basename(folder).casefold() for folder in self.folders}
        # By the stem alone, under its folder's name, and under its whole folder.
        self.by_stem = defaultdict[str, list[str]](list)
        for name in names:
            folder, stem = posixpath.dirname(name).casefold(), stem_of(name)
            for key in (stem, f"{posixpath.basename(folder)}/{stem}", f"/{folder}/{stem}"):
                self.by_stem[key].append(name)

    def find(self, written: str, table: str) -> str | None:
        """The file that a cell of `table` means, even without its ending or with another."""
        with suppress(ValueError):
            found = self.archive.find(written, posixpath.dirname(table))
            return found if kind_of_file(found) else None
        path = plain_path(re.sub(r"#\d+$", "", written)).casefold()  # Flickr numbers each image's captions.
        path = posixpath.splitext(path)[0] if kind_of_file(path) else path
        return self._closest(self.by_stem.get("/".join(path.split("/")[-2:]), []), f"{table}/{path}")

    def _closest(self, names: list[str], other: str) -> str | None:
        """train.csv means train_images/1.png, and not test_images/1.png."""
        if len(names) == 1 or len(names) > MAX_RIVALS:
            return None if names[1:] else names[0]
        shared = [len(_words(posixpath.dirname(name)) & _words(other)) for name in names]
        return names[shared.index(max(shared))] if names and shared.count(max(shared)) == 1 else None

    def named_like(self, text_file: str) -> list[str]:
        """The files with the stem of this one: beside it, or in a twin of a folder that has only texts."""
        folder, stem = posixpath.dirname(text_file), stem_of(text_file)
        own = posixpath.basename(folder).casefold()
        for each in (stem, stem_of(stem)):  # As in 7.png.txt, 7.gt.txt or 7.en.vtt.
            if beside := self.by_stem.get(f"/{folder.casefold()}/{each}"):
                return beside
            # texts/cat/1.txt is about images/cat/1.png, and never about images/dog/1.png.
            twins = self.by_stem.get(f"{own}/{each}" if own in self.folder_names else each, [])
            if folder not in self.folders and (twin := self._closest(twins, folder)):
                return [twin]
        return []

    def text_files(self) -> dict[str, list[str]]:
        """For each file that has some, the text files that are named like it, the likeliest answer first."""
        found = defaultdict[str, list[str]](list)
        for ending in TEXT_ENDINGS:
            for text_file in (name for name in self.archive.sizes if name.lower().endswith(ending)):
                for name in self.named_like(text_file):
                    found[name].append(text_file)
        return {
            name: sorted(own, key=lambda text_file: posixpath.dirname(text_file) not in self.folders)
            for name, own in found.items()
        }

    def described_by(self, others: Iterable[str]) -> Collection[str]:
        """Those of `others` that are named like the files or mention them, if they do so for half of the files."""
        described, telling = set[str](), []
        for other in others:
            own = set(self.named_like(other)) or self.mentioned_in(other)
            described |= own
            telling += [other] if own else []
        return telling if 2 * len(described) >= len(self.names) else []

    def mentioned_in(self, other: str) -> set[str]:
        """A bare number or word may be anything, so without its ending a name counts only if it has both."""
        try:
            text = self.archive.read(other, MAX_SEARCHED_BYTES).decode(errors="ignore").replace("\0", "")
        except ValueError:
            return set()
        words = set(re.findall(r"[\w.%+-]+(?: \(?\d+\)?\.\w+)?", text.casefold()))
        stems = {stem_of(word.replace("%20", " ")) for word in words if kind_of_file(word)}
        stems |= {word for word in words if re.search(r"\d", word) and not word.isdecimal()}
        return {name for stem in stems for name in self.by_stem.get(stem, ())}
