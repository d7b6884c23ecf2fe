"""Parquet files."""

import io
import json

from .cells import without_nulls
from .table import FileError, Table, check_unpacked_size


def read_parquet(content: bytes, table: Table) -> None:
    import pyarrow.parquet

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
                columns.append(list(map(without_nulls, cells)) if column.type.num_fields else cells)
            for cells in zip(*columns, strict=True):
                table.add(len(table.records) + 1, dict(zip(table.columns, cells, strict=True)))
    except FileError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise FileError(
            "damaged_file", f"It is a damaged Parquet file ({error!s:.200}). Save or copy it again."
        ) from error
