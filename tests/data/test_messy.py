import json
from pathlib import Path

import pytest

from notebook_builder.data.source import load_source
from notebook_builder.recipe import DataOptions
from tests.data.rows import said

MESSY = Path(__file__).parent / "messy"
EXPECTED = json.loads((MESSY / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_each_messy_file_gives_what_is_expected(name):
    source = load_source(DataOptions(source=str(MESSY / name)))
    complaints = said(source, "error") + said(source, "warning")
    if "rows" in EXPECTED[name]:
        assert (source.rows, source.dropped, complaints) == (EXPECTED[name]["rows"], 0, "")
    for words in EXPECTED[name].get("message_mentions", []):
        assert words in complaints
