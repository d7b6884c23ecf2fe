"""Small model-written files, such as people drop on the page."""

import csv
import io
import json
import zipfile

from openpyxl import Workbook

from tests.support.documents import FORMATS, sections
from tests.support.tiny_media import colour_folders, tones

TOPICS = ("card", "parcel", "password")
MESSAGES = [f"Could you look at my {TOPICS[n % 3]}, which has number {n}?" for n in range(36)]
REPLIES = [f"Open the menu, choose entry {n}, and follow the steps that it shows." for n in range(36)]
LABELS = [TOPICS[n % 3] for n in range(36)]


def sheet(columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue().encode()


def workbook(sheets):
    book, saved = Workbook(write_only=True), io.BytesIO()
    for name, columns in sheets.items():
        rows = book.create_sheet(name)
        for row in (list(columns), *zip(*columns.values(), strict=True)):
            rows.append(row)
    book.save(saved)
    return saved.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def lines(rows):
    return "\n".join(map(json.dumps, rows)).encode()


FILES = {
    "labelled.csv": sheet({"Ticket": range(36), "Said": MESSAGES, "Sort": LABELS}),
    "unlabelled.csv": sheet({"Ticket ID": range(36), "Customer message": MESSAGES}),
    "faq.csv": sheet({"Question": MESSAGES, "Answer": REPLIES}),
    "replies.csv": sheet({"They wrote": MESSAGES, "We wrote": REPLIES}),
    "sums.csv": sheet({"question": MESSAGES, "answer": [f"It is {n}.\n#### {n}" for n in range(36)]}),
    "pairs.jsonl": lines(
        {"prompt": asked, "chosen": reply, "rejected": "No."}
        for asked, reply in zip(MESSAGES, REPLIES, strict=True)
    ),
    "fields.jsonl": lines({"text": asked, "fields": {"number": n}} for n, asked in enumerate(MESSAGES)),
    "pictures.zip": zipped(colour_folders()),
    "clips.zip": zipped(tones()),
    "manual.pdf": FORMATS["pdf"](sections(12)),
    "one.png": next(iter(colour_folders().values())),
}
