import pytest

from notebook_builder.data.cache import forget_all
from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions


@pytest.fixture(autouse=True)
def nothing_remembered():
    """Tests lower limits and reuse ports, and the same content would bring back an earlier result."""
    forget_all()


@pytest.fixture
def load(tmp_path):
    """Write `content` to a new file and load it with the given data options."""
    count = 0

    def load(content, name="rows.csv", **options):
        nonlocal count
        count += 1
        path = tmp_path / str(count) / name
        path.parent.mkdir()
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_source(DataOptions(source=str(path), **options))

    return load
