"""The HTML that several panels use. Text is escaped, and Markup is kept."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

heading = Markup("<h3>{}</h3>").format


def note(*parts: str | None) -> Markup:
    """A quiet line of the parts that are not empty."""
    text = Markup(" · ").join(filter(None, parts))
    return text and Markup('<p class="quiet">{}</p>').format(text)


def table(rows: Iterable[Sequence[object]], title: str = "") -> Markup:
    """Each row's first cell is its header. Without rows, there is no title either."""
    lines = Markup().join(
        Markup("<tr><th>{}</th>{}</tr>").format(first, Markup().join(map(Markup("<td>{}</td>").format, rest)))
        for first, *rest in rows
    )
    return lines and Markup("{}<table>{}</table>").format(title and heading(title), lines)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"
