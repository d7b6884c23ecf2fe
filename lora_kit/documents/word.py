"""A Word file as Markdown. What mammoth would lose is first written into the text."""

import io
import re
import zipfile
from collections import defaultdict
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from ..io.table import FileError, check_unpacked_size
from .web_pages import from_html

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
DIAGRAM_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}dm"
BODY = "word/document.xml"
ROMAN = dict(zip((100, 90, 50, 40, 10, 9, 5, 4, 1), "c xc l xl x ix v iv i".split(), strict=True))  # noqa: SIM905


def from_word(content: bytes) -> tuple[str, list[str]]:
    """The text, and remarks on what is left out. Raises FileError."""
    import mammoth

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as parts:
            check_unpacked_size(
                10 * sum(each.file_size for each in parts.infolist() if ".xml" in each.filename)
            )
            has_charts = any(name.startswith("word/charts/") for name in parts.namelist())
            file = _rewritten(parts) if BODY in parts.namelist() else io.BytesIO(content)
        styles = "p[style-name='Title'] => h1:fresh"
        result = mammoth.convert_to_html(file, style_map=styles, convert_image=lambda _: [])
    except FileError:
        raise
    except Exception:  # mammoth passes on whatever its parts raise.
        raise FileError("damaged_file", "It is not a whole Word file. Save or copy it again.") from None
    text, remarks = from_html(result.value)
    said = " ".join(each.message for each in result.messages)
    lost = {"equations": "oMath" in said, "charts": has_charts, "embedded documents": "altChunk" in said}
    return text, remarks + [f"Its {what} are left out." for what, is_lost in lost.items() if is_lost]


def _rewritten(parts: zipfile.ZipFile) -> io.BytesIO:
    body = fromstring(parts.read(BODY))
    numbering = Numbering(_part(parts, "word/numbering.xml"), _part(parts, "word/styles.xml"))
    targets = {
        each.get("Id"): each.get("Target", "") for each in _part(parts, "word/_rels/document.xml.rels")
    }
    for choice in body.iterfind(".//{*}AlternateContent/{*}Choice"):  # mammoth reads only the other copy.
        choice[:] = [each for each in choice if each.find(".//{*}relIds") is not None]
    paragraphs = list(body.iter(f"{W}p"))
    for paragraph, following in pairwise(paragraphs):
        if paragraph.find(f"{W}pPr/{W}framePr[@{W}dropCap]") is not None:
            _insert(following, "".join(paragraph.itertext()).strip())
            paragraph.clear()
    for paragraph in paragraphs:
        if number := numbering.take(paragraph):
            _insert(paragraph, f"{number} ")
        for diagram in paragraph.findall(".//{*}relIds"):  # SmartArt.
            shapes = _part(parts, "word/" + targets.get(diagram.get(DIAGRAM_ID), "").removeprefix("/word/"))
            words = ("".join(each.itertext()).strip() for each in shapes.iterfind(".//{*}p"))
            _insert(paragraph, "; ".join(filter(None, words)) + " ")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        for name in parts.namelist():
            is_text = name.endswith((".xml", ".rels"))
            copy.writestr(name, tostring(body) if name == BODY else parts.read(name) if is_text else b"")
    return file


def _part(parts: zipfile.ZipFile, name: str) -> Element:
    return fromstring(parts.read(name)) if name in parts.namelist() else Element("missing")


def _value(element: Element | None, path: str) -> str:
    found = None if element is None else element.find("/".join(W + step for step in path.split("/")))
    return "" if found is None else found.get(f"{W}val", "")


def _insert(paragraph: Element, text: str) -> None:
    SubElement(run := Element(f"{W}r"), f"{W}t").text = text
    paragraph.insert(0, run)


def _spell(number: int, style: str) -> str:
    if style.endswith("Letter"):
        spelt = chr(ord("a") + (number - 1) % 26) * min(9, 1 + (number - 1) // 26)
    elif style.endswith("Roman") and number < 400:
        spelt = ""
        for value, letters in ROMAN.items():
            spelt, number = spelt + letters * (number // value), number % value
    else:
        spelt = f"{number:02}" if style == "decimalZero" else str(number)
    return spelt.upper() if style.startswith("upper") else spelt


class Numbering:
    """Counts the numbered paragraphs as Word does. The file holds only the rules."""

    def __init__(self, numbering: Element, styles: Element) -> None:
        self.lists = {each.get(f"{W}numId"): each for each in numbering.iter(f"{W}num")}
        self.rules = {each.get(f"{W}abstractNumId"): each for each in numbering.iter(f"{W}abstractNum")}
        self.styles = {each.get(f"{W}styleId"): each for each in styles.iter(f"{W}style")}
        self.counts = defaultdict[str, dict[int, int]](dict)  # Lists with the same rules count together.
        self.begun: set[tuple[str, int]] = set()

    def take(self, paragraph: Element) -> str:
        """Its number as Word shows it, if it has one. mammoth then sees no list there."""
        style = self.styles.get(_value(paragraph, "pPr/pStyle"))
        name, depth = (
            _value(paragraph, path) or _value(style, path) for path in ("pPr/numPr/numId", "pPr/numPr/ilvl")
        )
        rule, at = _value(self.lists.get(name), "abstractNumId"), int(depth or 0)
        if rule not in self.rules or paragraph.find(f"{W}pPr/{W}rPr/{W}del") is not None:
            return ""
        levels = {int(each.get(f"{W}ilvl", 0)): each for each in self.rules[rule].iter(f"{W}lvl")}
        if _value(levels.get(at), "numFmt") in ("", "bullet", "none"):
            return ""
        starts = {place: int(_value(level, "start") or 1) for place, level in levels.items()}
        restart = _value(self.lists[name].find(f"{W}lvlOverride[@{W}ilvl='{at}']"), "startOverride")
        counts = {place: count for place, count in self.counts[rule].items() if place <= at}
        counts[at] = (
            int(restart) if restart and (name, at) not in self.begun else counts.get(at, starts[at] - 1) + 1
        )
        self.counts[rule] = counts
        self.begun.add((name, at))
        for properties in paragraph.findall(f"{W}pPr"):
            properties.insert(0, no_list := Element(f"{W}numPr"))
            no_list.extend(Element(W + tag, {f"{W}val": "0"}) for tag in ("numId", "ilvl"))

        def spell(found: re.Match[str]) -> str:
            place = int(found[1]) - 1
            return _spell(counts.get(place, starts.get(place, 1)), _value(levels.get(place), "numFmt"))

        return re.sub(r"%(\d)", spell, _value(levels[at], "lvlText"))
