"""Excel's number and date formats, which openpyxl reads but does not apply."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Protocol

LINE_BREAK = re.compile(r"(_x000D_|\r)\n?")


class SheetCell(Protocol):
    value: str | float | datetime.date | datetime.time | datetime.timedelta | None
    number_format: str | None
    data_type: str


def show_cell(cell: SheetCell) -> str:
    """A cell's value as the spreadsheet shows it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return LINE_BREAK.sub("\n", value)
    if isinstance(value, bool):
        return str(value).upper()
    style = plain_style(cell.number_format or "General")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in style.lower() else "")
    if isinstance(value, datetime.date | datetime.time):
        return show_date(value, style.split(";")[0])
    return show_number(value, style.split(";"))


@lru_cache
def plain_style(style: str) -> str:
    """[$€-407] is a currency sign; other brackets hold colours and locales, and _ and * pad."""
    style = re.sub(r"\[\$([^\]-]*)[^\]]*\]", r'"\1"', style)
    return re.sub(r'("[^"]*"|\\.)|\[[^\]]*\]|[_*].', lambda match: match[1] or "", style)


def show_number(value: float, styles: list[str]) -> str:
    own_sign = value < 0 and len(styles) > 1
    pieces = re.findall(r'"[^"]*"|\\.|[#0?][#0?,]*(?:\.[#0?]*)?|.', styles[1] if own_sign else styles[0])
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


def show_date(value: datetime.date | datetime.time, style: str) -> str:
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
