"""Read a data file as people save it. The content decides the format, and text stays text."""

import codecs
import csv
import datetime
import gzip
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO, Any

MOST_FILE_BYTES = 500_000_000
MOST_UNPACKED_BYTES = 1_000_000_000
MOST_RECORDS = 5_000_000
MOST_COLUMNS = 20_000
MOST_NESTING = 100
# Two of these in a row mark it as the header, whatever stands above it.
HEADER_WORDS = (
    "prompt|question|instruction|query|input|context|system|user|response|answer|completion|output|assistant|"
    "text|content|messages|conversations|chosen|rejected|label|category|id"
)
LEGACY_ENCODINGS = (
    "cp1252 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp874 cp932 euc_kr gb18030 cp950 mac_roman"
)
FOREIGN_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text",
    b"<!doctype html": "a web page",
    b"<html": "a web page",
    b"<?xml": "XML",
    b"version https://git-lfs": "a Git LFS pointer to the data",
}
READABLE_FORMATS = "Save the data as CSV, TSV, JSON, JSON Lines, .xlsx, Parquet or plain text."


class FileError(ValueError):
    """`option` is the one that could mend it."""

    def __init__(self, message: str, option: str = "source") -> None:
        super().__init__(message)
        self.option = option


@dataclass
class Table:
    columns: list[str] = field(default_factory=list)
    records: list[dict] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)  # Where each record starts, as an editor counts.
    unit: str = "line"
    notes: list[str] = field(default_factory=list)  # What was skipped or assumed.
    broken: dict[str, list[int]] = field(default_factory=dict)  # Numbers of unreadable lines, by reason.
    sheets: list[str] = field(default_factory=list)  # Other sheets that hold data.
    progress: Callable[[int], object] | None = field(default=None, repr=False, compare=False)

    def add(self, number: int, record: dict) -> None:
        self.records.append(record)
        self.numbers.append(number)
        if len(self.records) > MOST_RECORDS:
            raise FileError(f"It has more than {MOST_RECORDS:,} rows, the limit. Use a part of it.")
        if self.progress and len(self.records) % 5000 == 0:
            self.progress(len(self.records))

    def reject(self, number: int, reason: str) -> None:
        self.broken.setdefault(reason, []).append(number)


def read_records(
    path: str | Path,
    *,
    sheet: str = "",
    encoding: str = "auto",
    delimiter: str = "auto",
    progress: Callable[[int], object] | None = None,
) -> Table:
    """Raises ValueError for a file that cannot be read. `progress` is told the number of rows so far."""
    path, table = Path(path).expanduser(), Table(progress=progress)
    try:
        content, name = unpack_file(path)
    except FileError:
        raise
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise FileError(f"It cannot be opened ({error}). Save or copy it again.") from error
    if content.startswith(b"PK\x03\x04"):
        read_workbook(content, sheet, table)
    elif content.startswith(b"PAR1"):
        read_parquet(content, table)
    else:
        text = decode_text(content, encoding, table)
        del content
        read_text(text, Path(name).suffix.lower(), delimiter, table)
    if not table.records and not table.broken:
        header = f", only the header {', '.join(table.columns)!r:.200}" if table.columns else ""
        raise FileError(f"It has no rows{header}.")
    if len(table.columns) > MOST_COLUMNS:
        raise FileError(f"It has more than {MOST_COLUMNS:,} columns, the limit. Keep those that you need.")
    table.progress = None
    return table


def unpack_file(path: Path) -> tuple[bytes, str]:
    if not path.is_file():
        raise FileError(
            "It is a folder. Name a file in it." if path.is_dir() else f"There is no file at {path}."
        )
    if path.stat().st_size > MOST_FILE_BYTES:
        raise FileError(f"It is over {MOST_FILE_BYTES / 1e6:,.0f} MB, the limit. Use a part of it.")
    content, name = path.read_bytes(), path.name
    if content.startswith(b"\x1f\x8b"):
        with gzip.open(io.BytesIO(content)) as stream:
            size = 0  # Measured first, so that a file over the limit never fills the memory.
            while chunk := stream.read(1 << 22):
                check_unpacked_size(size := size + len(chunk))
            stream.seek(0)
            content, name = stream.read(), re.sub(r"(?i)\.gz(ip)?$", "", name)
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_unpacked_size(sum(member.file_size for member in archive.infolist()))
            names = [n for n in archive.namelist() if not re.search(r"/$|__MACOSX/|\.DS_Store$", n)]
            if len(names) == 1 and not names[0].lower().endswith((".xlsx", ".zip", ".gz")):
                return archive.read(names[0]), names[0]
            if "xl/workbook.xml" not in names:
                raise FileError(f"It is an archive or a document, not one table. {READABLE_FORMATS}")
    return content, name


def check_unpacked_size(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise FileError(
            f"Unpacked, it is over {MOST_UNPACKED_BYTES / 1e6:,.0f} MB, the limit. Use a part of it."
        )


def decode_text(content: bytes, encoding: str, table: Table) -> str:
    opening = content[:100].removeprefix(codecs.BOM_UTF8).lstrip().lower()
    for mark, kind in FOREIGN_FORMATS.items():
        if opening.startswith(mark.lower()):
            raise FileError(f"It is {kind}. {READABLE_FORMATS}")
    if encoding.lower() in ("auto", ""):
        encoding = detect_encoding(content, table)
        errors = "surrogateescape" if encoding == "utf-8" else "strict"
    else:
        errors = "strict"
    try:
        text = content.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = f"Near line {line} it is not {encoding} text. Change data.encoding, or save it as UTF-8."
        raise FileError(message, "encoding") from error
    except (LookupError, ValueError) as error:
        raise FileError(
            f"{encoding!r:.60} is not an encoding. Use auto, or one such as cp1252.", "encoding"
        ) from error
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text.lstrip("\ufeff").rstrip("\x00\x1a")


def detect_encoding(content: bytes, table: Table) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    head = content[:4000].rstrip(b"\x00")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 20, 10 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", head)) > len(head) / 50 + 1:
        raise FileError(f"It is not a text file. {READABLE_FORMATS}")
    try:
        content.decode()
        return "utf-8"
    except UnicodeDecodeError:
        lines = (line for line in io.BytesIO(content) if not line.isascii())
        sample = b"".join(islice(lines, 2000))[:1_000_000]
    as_utf8 = sample.decode(errors="replace")
    damaged = as_utf8.count("\ufffd")
    if content.startswith(codecs.BOM_UTF8) or len(re.findall(r"[^\x00-\x7f]", as_utf8)) >= 2 * damaged:
        return "utf-8"  # With a few damaged lines, which are reported.
    encoding = guess_legacy_encoding(sample)
    words = re.findall(r"\w{0,12}[^\x00-\x7f]+\w{0,12}", sample[:5000].decode(encoding, "ignore"))
    table.notes.append(
        f"It is not UTF-8, and was read as {encoding}, which gives {' '.join(words[:5])[:80]!r}. "
        "If those letters are wrong, set data.encoding."
    )
    return encoding


def guess_legacy_encoding(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Statistics mislead on a few accents, so Western text that looks right is taken as it is.
    western = sample.decode("cp1252", "replace")
    accents = len(re.findall(r"[^\x00-\x7f]", western))
    if not re.search("[áíú]", western) and len(re.findall("[a-z]ý", western)) > accents / 10:
        return "cp1254"  # The Turkish ı.
    if len(re.findall("[a-z]þi|[a-z]õ(?![a-z]*[äõ]|e)", western)) > accents / 30:
        return "cp1250"  # The Romanian ţ and the Hungarian ő.
    odd = re.findall(
        r"[\ufffdðþýÐÞÝ]|[À-ÿ]{4}|[a-z][À-Þ]|[A-Za-z][^\x00-\x7fÀ-ÿ’–—…œ\xa0´][a-z]|[¡-¿ƒˆ†‡‰]{2}", western
    )
    if len(odd) <= accents / 50 and "\ufffd" not in western:
        return "cp1252"
    best = from_bytes(sample, cp_isolation=LEGACY_ENCODINGS.split()).best()
    if best is None and "\ufffd" in western:
        raise FileError("Its encoding is unknown. Set data.encoding, or save it as UTF-8.", "encoding")
    # cp949 extends euc_kr, but so widely that it would pass for any East Asian text.
    return best.encoding.replace("euc_kr", "cp949") if best else "cp1252"


def read_text(text: str, suffix: str, delimiter: str, table: Table) -> None:
    opening = text[:100_000].lstrip()
    named_json = suffix in (".json", ".jsonl", ".ndjson")
    loosely_json = named_json and re.search(r'\A"[^\n]*"$|^[\[{]', opening, re.M)
    quoted_header = re.match(r'"[^"\n]*"[,;\t|]', opening)
    if re.match(r'([\[\s]|//[^\n]*+)*+\{\s*"', opening) or (loosely_json and not quoted_header):
        read_json(text, table)
    else:
        lines = [line + "\n" for line in text.split("\n")]  # splitlines would also split at U+2028.
        if hint := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', lines[0], re.I):
            lines[0], delimiter = "\n", hint[1] if delimiter == "auto" else delimiter
        delimiter = {"auto": "", "tab": "\t"}.get(delimiter, delimiter) or detect_delimiter(lines, suffix)
        if delimiter:
            read_grid(split_lines(lines, delimiter, table), table)
        else:
            read_paragraphs(lines, table)
    half_pair = r"\\u[dD]([89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB]..\\u..))"
    if re.search(half_pair, text) or not is_whole_text(text):
        found = list(zip(table.numbers, table.records, strict=True))
        table.numbers, table.records = [], []
        for number, record in found:
            if is_whole_text(json.dumps(record, ensure_ascii=False)):
                table.add(number, record)
            else:
                table.reject(number, "a character is damaged or in another encoding")
        table.columns = [column for column in table.columns if is_whole_text(column)]


def is_whole_text(text: str) -> bool:
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeEncodeError:
        return False


def read_paragraphs(lines: list[str], table: Table) -> None:
    filled = [number for number, line in enumerate(lines) if line.strip()]
    table.columns = ["text"] if filled else []
    gaps = sum(later - earlier > 1 for earlier, later in pairwise(filled))
    by_paragraph = gaps > len(filled) / 100  # A stray blank line does not make a list into paragraphs.
    start = None
    for number in filled:
        start = number if start is None else start
        if not by_paragraph or number == filled[-1] or not lines[number + 1].strip():
            table.add(start + 1, {"text": "".join(lines[start : number + 1]).removesuffix("\n")})
            start = None
    piece = "paragraph" if by_paragraph else "line"
    table.notes.append(f"It was read as plain text, with a row for each {piece}.")


def detect_delimiter(lines: list[str], suffix: str) -> str:
    """The separator under which the rows best match a header; empty for prose."""
    head = list(islice((line for line in lines if line.strip()), 500))
    scores = []
    for delimiter in "\t,;|":
        grid = [
            cells for _, cells in islice(split_lines(head, delimiter, Table()), 60) if count_filled(cells)
        ]
        at = find_header(grid) if grid else 0
        if grid and count_filled(grid[at]) > 1:
            fit = sum(len(cells) == len(grid[at]) for cells in grid[at:]) / len(grid)
            scores.append((count_header_words(grid[at]), fit, delimiter, grid[at], len(grid)))
    named_table = suffix in (".csv", ".tsv", ".tab", ".xls", ".xlsx")
    words, fit, delimiter, header, height = max(
        scores, key=lambda s: (s[0] > 1, s[1]), default=(0, 0, "", [], 0)
    )
    if words > 1 and (named_table or fit > 0.3):
        return delimiter
    one_column = "\x1f"  # A separator that never occurs, so commas stay in the text.
    if head and re.fullmatch(r"(?i)text|content|messages|conversations", head[0].strip(' "\n')):
        return one_column if named_table or suffix not in (".txt", ".md") else ""
    if named_table:
        return delimiter or one_column
    plain_names = all(re.fullmatch(r"\s*([\w-]+( [\w-]+)?)?\s*", cell) for cell in header)
    return delimiter if fit >= 0.9 and plain_names and (height > 2 or delimiter != ",") else ""


def split_lines(lines: list[str], delimiter: str, table: Table) -> Iterator[tuple[int, list[str]]]:
    """Rows of cells, each with its first line. A stray quote costs one line, not the rest of the file."""
    csv.field_size_limit(MOST_UNPACKED_BYTES)
    first = next((line for line in lines if delimiter in line.strip()), "")
    spaced = delimiter != "\t" and first.count(delimiter + " ") == first.count(delimiter) > 0
    spaced = spaced and (
        count_header_words(first.split(delimiter)) > 0 or len(first.split()) <= first.count(delimiter) + 1
    )
    done = rescanned = 0
    while done < len(lines):
        offset = done
        rest = map(lines.__getitem__, range(offset, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        try:
            for cells in reader:
                yield done + 1, cells
                done = offset + reader.line_num
        except csv.Error:
            rescanned += offset + reader.line_num - done
            if rescanned > 20 * len(lines) + 250_000:
                raise FileError(
                    f"Quotes are left open all over it, as on line {done + 1}. Export it again."
                ) from None
            done += 1
            if loose := split_loosely(lines[done - 1].removesuffix("\n"), delimiter):
                yield done, loose
            else:
                table.reject(done, "a quote is opened and not closed")


def split_loosely(line: str, delimiter: str) -> list[str]:
    """Cells of a line whose quotes break the rules: "Hi" she said, or \\" for a quote."""
    end = f"(?:{re.escape(delimiter)})"
    cells = []
    pattern = rf' *"((?:\\"(?!{end})|""|[^"])*+)" *{end}|(.*?){end}'
    for match in re.finditer(pattern, line + delimiter):
        quoted, plain = match.groups()
        if quoted is None and plain.startswith('"') and plain.count('"') % 2 and delimiter != "\t":
            return []
        cells.append(plain if quoted is None else re.sub(r'["\\]"', '"', quoted))
    return cells


def count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def count_header_words(cells: list[str]) -> int:
    return len(
        {cell.strip().lower() for cell in cells if re.fullmatch(rf"\s*({HEADER_WORDS})s?\s*", cell, re.I)}
    )


def find_header(grid: list[list[str]]) -> int:
    """The header's place among the first rows that are not blank."""
    for at, cells in enumerate(grid[:30]):
        if count_header_words(cells) > 1:
            return at
    reach = [max(at for at, cell in enumerate(cells, 1) if cell.strip()) for cells in grid]
    usual_reach = sorted(reach)[len(grid) // 2]
    several = 2 * sum(count_filled(cells) > 1 for cells in grid) >= len(grid)
    for at, cells in enumerate(grid[:30]):
        remark = cells[0].startswith("# ") or (
            cells[0].strip().endswith(":") and not cells[-1].strip().endswith(":")
        )
        if (
            count_filled(cells) > several
            and (count_header_words(cells) or reach[at] >= usual_reach)
            and not remark
        ):
            return at
    return 0


def read_grid(grid: Iterable[tuple[int, list[str]]], table: Table) -> None:
    """Numbered rows of cells, from a CSV file or a sheet, become records."""
    filled = ((number, cells) for number, cells in grid if "".join(cells).strip())
    head = list(islice(filled, 60))
    if not head:
        return
    at = find_header([cells for _, cells in head])
    start, header = head[at][0], [cell.strip().strip("\ufeff") for cell in head[at][1]]
    if at:
        title = " ".join(cell for cell in head[0][1] if cell.strip())
        table.notes.append(
            f"The header is {table.unit} {start}. What stands above it was skipped: {title[:60]!r}."
        )
    if not count_header_words(header) and any(
        len(name.split()) > 5 or name.endswith((".", "?")) for name in header
    ):
        table.notes.append(
            f"The header, {table.unit} {start}, reads like data. If it is, add column names above it."
        )
    names, seen = [], Counter[str]()
    for place, name in enumerate(header, 1):
        seen[name] += 1
        names.append(f"column {place}" if not name else name if seen[name] == 1 else f"{name} ({seen[name]})")
        if name and seen[name] == 2:
            table.notes.append(
                f"Two columns are named {name!r:.60}. The second is called {names[-1]!r:.66} here."
            )

    repeats = 0
    for number, cells in chain(head[at + 1 :], filled):
        if len(cells) > len(names) and "".join(cells[len(names) :]).strip() and table.unit == "line":
            table.reject(
                number, "there are more cells than the header has (put text with a separator in quotes)"
            )
        elif cells[0].strip().strip('\ufeff"') == header[0] and [c.strip() for c in cells[1:]] == header[1:]:
            repeats += 1
        else:
            if table.unit == "row":  # In a sheet, cells cannot slip: these are columns without a name.
                names += [f"column {place + 1}" for place in range(len(names), len(cells))]
            table.add(number, dict(zip(names, cells, strict=False)))
    if repeats:
        table.notes.append(f"Repeats of the header were skipped: {repeats:,}.")
    in_use = (
        {name for record in table.records for name, cell in record.items() if cell}
        if len(names) > count_filled(header)
        else set()
    )
    table.columns = [
        name for place, name in enumerate(names) if name in in_use or any(header[place : place + 1])
    ]


class SpelledNumber(float):
    """A JSON number that prints as it was written: 3.50, not 3.5."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def parse_spelled_number(spelling: str) -> float:
    if repr(plain := float(spelling)) == spelling:
        return plain
    number = SpelledNumber(spelling)
    number.spelling = spelling
    return number


def scan_json(text: str, table: Table) -> Iterator[tuple[int, Any]]:
    """Each item of an array, or each of a run of values, with its line. A broken one costs only itself."""
    decode = json.JSONDecoder(parse_float=parse_spelled_number, strict=False).raw_decode
    gap = re.compile(r"(?:[\s,\ufeff\x1e]+|//[^\n]*)*")
    # [{"role": "user", ...}] is one conversation, not an array of rows.
    chat = re.compile(r'\[\s*\{\s*("content": *"(\\.|[^"\\])*+",\s*)?"(role|from)": *"(system|user|human)"')
    at = counted = retries = 0
    line, in_array = 1, False
    while (skipped := gap.match(text, at)) and (at := skipped.end()) < len(text):
        if text[at] == "]" if in_array else text[at] == "[" and not chat.match(text, at):
            at, in_array = at + 1, not in_array
            continue
        line, counted = line + text.count("\n", counted, at), at
        end, piece = 0, ""
        # An error counts lines from the start of the text, so after many, each value is cut out first.
        if retries < 20:
            try:
                value, end = decode(text, at)
            except (ValueError, RecursionError):
                retries += 1
        try:
            if not end:
                piece = text[at : next_json_value(text, at, in_array)]
                mended = blank_json_slips(piece)
                value, length = decode(mended)
                end = at + length
                if len(piece) - length > 100_000:  # Many values share the line: mend them all at once.
                    text, retries = text[:at] + mended + text[at + len(piece) :], 0
            if text.count("[", at, end) + text.count("{", at, end) > MOST_NESTING:
                check_nesting(value)
            yield line, value
        except RecursionError:
            table.reject(line, f"it is nested more than {MOST_NESTING} deep, the limit")
        except ValueError as error:
            where = getattr(error, "pos", 0)
            fault = re.sub(r"( starting)? at$", "", getattr(error, "msg", "a number is too long"))
            number = line + piece.rstrip().count("\n", 0, where)
            if in_array and re.search(r"\}, *\{", piece[where:]) and "\n" not in text[at:].rstrip():
                column = at + where - text.rfind("\n", 0, at + where)
                message = f"At line {number}, column {column}, it is not valid JSON ({fault}). Mend it there."
                raise FileError(message) from None
            table.reject(number, f"it is not valid JSON ({fault})")
        at = end or at + len(piece)
    if in_array and not table.broken:
        table.notes.append("The closing ] is missing, so the file may have been cut short.")


def blank_json_slips(piece: str) -> str:
    """Comments and a comma before a closing bracket become spaces, so that positions stay."""
    if "//" not in piece and not re.search(r",\s*[}\]]", piece):
        return piece
    slip = r'("(?:\\.|[^"\\]+)*+"?)|,(?=\s*[}\]])|//[^\n]*'
    return re.sub(slip, lambda match: match[1] or " " * len(match[0]), piece)


def next_json_value(text: str, at: int, in_array: bool) -> int:
    """Where the next line that can start a value begins: one that is indented no deeper than this one."""
    before = text[max(0, at - 100) : at].rpartition("\n")[2]
    depth = len(before) - len(before.lstrip())
    start = r"[{\[]" if in_array else r"[^\s}\]]"
    match = re.compile(rf"\n[ \t]{{0,{depth + before.count('[')}}}{start}").search(text, at)
    return match.start() if match else len(text)


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MOST_NESTING):
        inside = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [item for item in inside if isinstance(item, dict | list)]):
            return
    raise RecursionError


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(t, dict) and ("role" in t or "from" in t) for t in value
    )


def unwrap_json(whole: dict, table: Table) -> list | None:
    """The rows inside one object, or None when the object is itself the only row."""
    values = list(whole.values())
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        return [whole["columns"], *whole["data"]]
    texts = [key for key, value in whole.items() if isinstance(value, str)]
    if count_header_words(texts) > 1 or any(value and is_conversation(value) for value in values):
        return None
    lists = [key for key, value in whole.items() if value and isinstance(value, list)]
    tables = [key for key in lists if isinstance(whole[key][0], dict) or is_conversation(whole[key][0])]
    if len(lists) == len(whole) > 1 and not tables and len({len(value) for value in values}) == 1:
        return [dict(zip(whole, cells, strict=True)) for cells in zip(*values, strict=True)]
    if tables or (len(lists) == len(whole) == 1 and "messages" not in whole):
        key = "train" if "train" in tables else max(tables or lists, key=lambda key: len(whole[key]))
        if len(tables) > 1:
            table.notes.append(f"Of the lists {str(tables)[1:-1]:.200}, only {key!r:.60} was read.")
        return whole[key]
    if values and all(isinstance(value, dict) for value in values):
        if len(values) == 1 and (inner := unwrap_json(values[0], table)):
            return inner
        if all(key.isdigit() for key in values[0]):  # By column, as pandas saves it.
            return [{name: column.get(key) for name, column in whole.items()} for key in values[0]]
        return values
    return None


def read_json(text: str, table: Table) -> None:
    found = scan_json(text, table)
    head = list(islice(found, 2))
    alone = len(head) == 1 and isinstance(head[0][1], dict) and not table.broken
    if alone and (inside := unwrap_json(head[0][1], table)) is not None:
        head, table.unit = list(enumerate(inside, 1)), "row"
    first = head[0][1] if head else None
    header = first if isinstance(first, list) and all(isinstance(name, str) for name in first) else None
    for number, value in chain(head[bool(header) :], found):
        if isinstance(value, dict):
            table.add(number, value)
        elif header and isinstance(value, list) and len(value) == len(header):
            table.add(number, dict(zip(header, value, strict=True)))
        elif is_conversation(value):
            table.add(number, {"messages": value})
        elif isinstance(value, str) and isinstance(first, str):
            table.add(number, {"text": value})
        else:
            table.reject(number, "it is not a JSON object")
    if len(table.numbers) > 1 and table.numbers[0] == table.numbers[-1] and not table.broken:
        table.numbers, table.unit = list(range(1, len(table.records) + 1)), "row"
    # Files joined from several sources spell one field in several ways.
    keys, usual = dict.fromkeys(chain.from_iterable(table.records)), dict[str, str]()
    spelling = {key: usual.setdefault(key.strip().lower(), key or "unnamed") for key in keys}
    if any(key != name for key, name in spelling.items()):
        for record in table.records:
            for key in [key for key in record if spelling[key] not in record]:
                record.setdefault(spelling[key], record.pop(key))
        keys = dict.fromkeys(chain.from_iterable(table.records))
    table.columns = list(keys)


def read_parquet(content: bytes, table: Table) -> None:
    import pyarrow.parquet

    def tidy(value: Any) -> Any:  # Arrow gives every object the fields of all the others, as None.
        if isinstance(value, dict):
            return {key: tidy(item) for key, item in value.items() if item is not None}
        return [tidy(item) for item in value] if isinstance(value, list) else value

    table.unit, size = "row", 0
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        check_unpacked_size(
            sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
        )
        table.columns = file.schema_arrow.names
        stored = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = stored.get("info", {}).get("features", {})
        for batch in file.iter_batches(1000):
            check_unpacked_size(size := size + batch.nbytes)
            columns = []
            for name, column in zip(table.columns, batch.columns, strict=True):
                cells = (
                    column.cast("string").cast("double") if column.type == "float" else column
                ).to_pylist()
                if isinstance(features.get(name), dict) and (classes := features[name].get("names")):
                    cells = list(map(dict(enumerate(classes)).get, cells))
                columns.append(tidy(cells) if column.type.num_fields else cells)
            for cells in zip(*columns, strict=True):
                table.add(len(table.records) + 1, dict(zip(table.columns, cells, strict=True)))
    except FileError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FileError(f"It is a damaged Parquet file ({error!s:.200}). Save or copy it again.") from error


def read_workbook(content: bytes, sheet: str, table: Table) -> None:
    import warnings

    import openpyxl

    table.unit = "row"
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            page = choose_sheet(book.worksheets, sheet, table)
            read_grid(sheet_rows(page, table), table)
    except FileError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise FileError(f"It is a damaged workbook ({error!s:.200}). Save it again as .xlsx.") from error
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        pages = (archive.open(name) for name in archive.namelist() if name.startswith("xl/worksheets/sheet"))
        if any(map(has_unsolved_formula, pages)):
            table.notes.append(
                "Some formulas have no saved result and read as empty. Open the workbook and save it."
            )


def has_unsolved_formula(page: IO[bytes]) -> bool:
    return bool(
        re.search(rb'<c (?![^>]*t="str")[^>]*><f>[^<]*</f>(<v ?/>|<v></v>)?</c>', page.read(1_000_000))
    )


def choose_sheet(pages: list[Any], wanted: str, table: Table) -> Any:
    if wanted:
        for page in pages:
            if page.title.strip().casefold() == wanted.strip().casefold():
                return page
        titles = ", ".join(repr(page.title) for page in pages)
        raise FileError(f"It has no sheet {wanted!r:.60}. Set data.sheet to one of {titles}.", "sheet")
    scores = {}
    for page in pages:
        head = list(islice((cells for _, cells in sheet_rows(page, Table()) if count_filled(cells)), 60))
        if head:
            header = head[find_header(head)]
            named = min(count_header_words(header), 2) if len(head) > 1 else 0
            scores[page] = (
                page.sheet_state == "visible",
                named,
                count_filled(header) > 1,
                0 if named else len(head),
            )
    chosen = max(scores, key=scores.__getitem__, default=pages[0])
    table.sheets = [page.title for page in scores if page is not chosen]
    if table.sheets:
        others = ", ".join(map(repr, table.sheets))
        table.notes.append(
            f"The sheet {chosen.title!r} was read, and not {others}. data.sheet chooses another."
        )
    return chosen


def sheet_rows(page: Any, table: Table) -> Iterator[tuple[int, list[str]]]:
    page.reset_dimensions()  # Some programs store a wrong size.
    failed = []
    for number, cells in enumerate(page.iter_rows(), 1):
        if any(cell.data_type == "e" for cell in cells):
            failed.append(number)
        yield number, ["" if cell.value is None else show_cell(cell) for cell in cells]
    if failed:
        table.notes.append(
            f"Rows with an error such as #N/A in a cell: {len(failed):,}, first row {failed[0]}."
        )


def show_cell(cell: Any) -> str:
    """A cell's value as the spreadsheet shows it."""
    value = cell.value
    if isinstance(value, str):
        return re.sub(r"(_x000D_|\r)\n?", "\n", value)
    if isinstance(value, bool):
        return str(value).upper()
    # [$€-407] is a currency sign; other brackets hold colours and locales, and _ and * pad.
    style = re.sub(r"\[\$([^\]-]*)[^\]]*\]", r'"\1"', cell.number_format or "General")
    style = re.sub(r'("[^"]*"|\\.)|\[[^\]]*\]|[_*].', lambda match: match[1] or "", style)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in style.lower() else "")
    if isinstance(value, datetime.date | datetime.time):
        return show_date(value, style.split(";")[0])
    return show_number(value, style.split(";"))


def show_number(value: float, styles: list[str]) -> str:
    own_sign = value < 0 and len(styles) > 1
    pieces = re.findall(r'"[^"]*"|\\.|[#0?][#0?,]*(?:\.[#0?]*)?|.', styles[own_sign])
    masks = [piece for piece in pieces if piece[0] in "#0?"]
    if not masks or {"/", "E", "e"} & set(pieces) or masks[0].endswith(","):
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    number = Decimal(f"{abs(value):.15g}") * (100 if "%" in pieces else 1)
    whole, _, fraction = "".join(masks).partition(".")
    number = number.quantize(Decimal(10) ** -len(fraction), ROUND_HALF_UP, Context(prec=400))
    digits, _, decimals = format(number, ",f" if "," in whole else "f").partition(".")
    decimals = decimals.rstrip("0").ljust(fraction.count("0"), "0")
    digits = digits.zfill(whole.count("0")) + (f".{decimals}" if decimals else "")
    shown = ""
    for piece in reversed(pieces):  # From the right, since 000-0000 spreads one number over two masks.
        if piece[0] in "#0?":
            masks.pop()
            keep = max(0, len(digits) - len(piece)) if masks else 0
            digits, piece = digits[:keep], digits[keep:]
        shown = piece.strip('"').removeprefix("\\") + shown
    return ("-" if value < 0 and not own_sign else "") + shown.strip()


def show_date(value: Any, style: str) -> str:
    # These two built-in styles follow the reader's country, so no one spelling is theirs.
    style = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm"}.get(style, style)
    pieces = re.findall(r'"[^"]*"|\\.|AM/PM|y+|m+|d+|h+|s+|.', style, re.I)
    codes = [piece.lower() for piece in pieces if re.fullmatch(r"[ymdhs]+", piece, re.I)]
    hour = "%I" if "am/pm" in style.lower() else "%H"
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
    shown, place = "", 0
    for piece in pieces:
        code = piece.lower()
        before, after = "".join(codes[place - 1 : place]), "".join(codes[place + 1 : place + 2])
        place += code in codes
        if code in names:
            shown += value.strftime(names[code])
        elif code in codes:
            month_or_minute = "%M" if before.startswith("h") or after.startswith("s") else "%m"
            digits = value.strftime(
                {"y": "%Y", "m": month_or_minute, "d": "%d", "h": hour, "s": "%S"}[code[0]]
            )
            shown += digits if len(code) > 1 else str(int(digits))
        else:
            shown += piece.strip('"').removeprefix("\\")
    return shown if codes else str(value)
