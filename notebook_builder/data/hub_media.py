"""The Hub viewer's rows of pictures or clips. It shows each file by an address, which the app never fetches."""

from collections.abc import Mapping
from dataclasses import replace

from lora_kit.io.table import Table
from lora_kit.io.types import Media, Record


def as_media_table(table: Table, types: Mapping[str, object]) -> Table:
    """With classes by their names, and a stand-in for each file that says what the viewer knows of it."""
    records = [
        {name: _cell(cell, types.get(name)) for name, cell in record.items()} for record in table.records
    ]
    return replace(table, records=records)


def _cell(cell: object, feature: object) -> object:
    if isinstance(feature, list) and feature:
        feature = {"feature": feature[0]}
    if not isinstance(feature, dict):
        return cell
    if isinstance(cell, list) and "feature" in feature:
        return [_cell(each, feature["feature"]) for each in cell]
    if feature.get("_type") == "ClassLabel":
        return dict[object, object](enumerate(feature.get("names") or ())).get(
            cell if isinstance(cell, int) else None
        )
    first = cell[0] if isinstance(cell, list) and cell else cell
    if feature.get("_type") in ("Image", "Audio") and isinstance(first, dict):
        return _stand_in(first, feature["_type"] == "Audio")
    return cell


def _stand_in(file: Record, is_clip: bool) -> Record:
    address = str(file.get("src"))
    shown: Media = {
        "name": address.partition("?")[0].rpartition("/")[2][-80:],
        "key": address,
        "address": address,
    }
    if not is_clip:
        width, height = (
            size if isinstance(size := file.get(name), int) and size > 0 else 512
            for name in ("width", "height")
        )
        shown |= {"width": width, "height": height}
    return {"bytes": b"", "path": "clip.wav" if is_clip else "picture.png", "shown": shown}
