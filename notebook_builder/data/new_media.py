"""The app's reading of the pictures or clips that the trained model is to answer."""

from pathlib import Path

from lora_kit.io.new_rows import NumberedRow
from lora_kit.io.table import Table
from lora_kit.media.columns import MediaKind
from lora_kit.media.new_rows import media_to_answer, open_new_media

from ..recipe import PredictOptions
from .carried_rows import carried_new_rows
from .media import carried_records, new_store
from .packed import holds_packed_rows, read_parts
from .records import file_arguments
from .selection import Selection


def read_media_to_answer(
    selection: Selection, kind: MediaKind, path: Path, options: PredictOptions
) -> tuple[Table, list[NumberedRow], dict[str, bytes]]:
    """Also the files that the rows refer to, by key. Raises ValueError with what is wrong."""
    store, mapping = new_store(kind), selection.train.mapping
    template = mapping[1].get("template", "") if mapping else ""
    if not holds_packed_rows(path):
        table, archive = open_new_media(path, **file_arguments(options))
        return table, media_to_answer(table, archive, kind, store, template, selection.rows), store.files
    parts = read_parts(path)
    records = carried_records(parts.get("predict", []), parts.get("media", []))
    columns = list(dict.fromkeys(name for record in records for name in record))
    table = Table(columns, records, list(range(1, len(records) + 1)), "row")
    checked = media_to_answer(table, None, kind, store, template, selection.rows)
    rows = [
        (number, kept | {"messages": row["messages"], "note": kept["note"] or row["note"]})
        for (number, row), kept in zip(checked, carried_new_rows(path), strict=True)
    ]
    return table, rows, store.files
