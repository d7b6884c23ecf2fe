"""Splitting Markdown into passages that follow its structure."""

import re
from bisect import bisect, bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise

from ..io.types import Row
from .tables import TextTable, find_tables

WINDOW_PASSAGES = 40  # The splitter slows down on long texts, so it gets about this many at a time.


def estimate_tokens(text: str) -> float:
    """Most tokenizers take 3 to 5 bytes of prose for a token, and each digit by itself."""
    return len(text.encode()) / 3.6 + 0.7 * sum(map(text.count, "0123456789|"))


class Outline:
    """Where a text's blocks, tables and sections are, in characters."""

    def __init__(self, text: str) -> None:
        from markdown_it import MarkdownIt

        lines = [line + "\n" for line in text.replace("\r", " ").split("\n")]
        places, titles = [0, *accumulate(map(len, lines))], dict[str, str]()
        self.blocks: list[int] = []
        self.tables = list(find_tables(text))
        # By its start: where the text under its headings starts, and their titles.
        self.sections = {0: (0, "")}
        parser = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
        for block, inside in pairwise(parser.parse("".join(lines))):
            if not block.map:
                continue
            start, end = places[block.map[0]], places[block.map[1]]
            self.blocks += [start] if block.level == 0 else []
            if block.type == "paragraph_open":  # Else a passage could end with a line, in mid-sentence.
                for at in range(block.map[0], block.map[1] - 1):
                    lines[at] = lines[at][:-1] + " "
            elif block.type == "heading_open" and block.level == 0:
                titles = {tag: title for tag, title in titles.items() if tag < block.tag} | {
                    block.tag: inside.content[:100]
                }
                last = next(reversed(self.sections))
                has_text = text[
                    self.sections[last][0] : start
                ].strip()  # Else both headings open one section.
                self.sections[start if has_text else last] = min(end, len(text)), " > ".join(titles.values())
        self.unwrapped = "".join(lines)
        self.table_starts = [table.start for table in self.tables]
        self.table_ends = [table.rows[-1].end for table in self.tables]
        self.rows = [span for table in self.tables for span in row_spans(table)]

    def tables_in(self, start: int, end: int) -> list[TextTable]:
        return self.tables[bisect(self.table_ends, start) : bisect_left(self.table_starts, end)]

    def header_above(self, at: int) -> str:
        """The header of the table that a passage which starts here goes on with, if any."""
        return "".join(table.header for table in self.tables_in(at, at) if at >= table.rows[0].start)

    def to_split(self, start: int, end: int, size: int) -> str:
        """This stretch, with each table that fits a passage as one long word, or else each of its rows."""
        whole = [(table.start, table.rows[-1].end) for table in self.tables_in(start, end)]
        rows = self.rows[bisect_left(self.rows, (start,)) : bisect_left(self.rows, (end,))]
        pieces, done = [], start
        for first, last in sorted(whole + rows, key=lambda span: (span[0], -span[1])):
            if done <= first and last - first <= size and last <= end:
                pieces += [self.unwrapped[done:first], "x" * (last - first)]
                done = last
        return "".join(pieces) + self.unwrapped[done:end]

    def cuts(self, start: int, end: int, size: int) -> Iterator[int]:
        """Where each passage of this stretch starts."""
        from semantic_text_splitter import MarkdownSplitter

        splitter = MarkdownSplitter(size)
        while start < end:
            stop = min(end, start + WINDOW_PASSAGES * size)
            block = self.blocks[bisect(self.blocks, stop) - 1] if self.blocks else 0
            at_block = stop == end or start + 2 * size < block <= stop
            stop = block if at_block and stop < end else stop
            found = [start + at for at, _ in splitter.chunk_indices(self.to_split(start, stop, size))]
            start = found.pop() if not at_block and len(found) > 1 else stop  # The window has cut that one.
            for cut in found:
                indented = re.search(r"\n([ \t]*)\Z", self.unwrapped[max(0, cut - 100) : cut])
                yield cut - len(indented[1]) if indented else cut


def row_spans(table: TextTable) -> list[tuple[int, int]]:
    """The header goes with the first row."""
    return [(table.start, table.rows[0].end), *((row.start, row.end) for row in table.rows[1:])]


def split_document(text: str, name: str, tokens: int) -> list[Row]:
    """Every character but white space is in one passage, in order. Each piece of a table repeats its header."""
    outline = Outline(text)
    rows: list[Row] = []
    for start, end in pairwise([*outline.sections, len(text)]):
        body, section = outline.sections[start]
        size = max(20, round(tokens * (end - start) / max(1, estimate_tokens(text[start:end]))))
        long = (table for table in outline.tables_in(body, end) if table.rows[-1].end - table.start > size)
        reserved = max([body - start, *(len(table.header) for table in long)])
        found = pairwise(outline.cuts(body, end, max(size // 2, size - reserved)))
        cuts = [cut for last, cut in found if not re.fullmatch(r"\s*(```|~~~)\S*\s*", text[last:cut])]
        for first, last in pairwise([start, *cuts, end]):
            if passage := re.sub(r"\A\s*\n", "", text[first:last]).rstrip():
                rows.append(
                    {"text": outline.header_above(first) + passage, "document": name, "section": section}
                )
    return rows
