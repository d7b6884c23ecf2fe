"""Whether a notebook is sure to be small enough for Kaggle, known before it is rendered."""

import json
from dataclasses import replace

from ..data.report import DataFacts
from ..recipe import Recipe

KAGGLE_NOTEBOOK_BYTES = 1_000_000  # Kaggle refuses to save one of this size.
OWN_BYTES = 460_000  # More than the code and the prose of any notebook.
LINE_BYTES = 24  # The quotes and indentation around each line of a reward function.


def fits_kaggle(recipe: Recipe, packed_bytes: int = 0) -> bool:
    """`packed_bytes` is the size of the compressed rows that would travel inside."""
    values = recipe.to_dict()
    in_metadata, in_cells = json.dumps(values), json.dumps(ascii(values))
    texts = len(in_metadata) + len(in_cells) + LINE_BYTES * len(recipe.rewards.code.splitlines())
    rows = 1.35 * packed_bytes  # Base64, in lines.
    return OWN_BYTES + texts + rows < KAGGLE_NOTEBOOK_BYTES


def within_kaggle_size(data: DataFacts, recipe: Recipe) -> DataFacts:
    """With the rows in the second file, if Kaggle might refuse a notebook that held them."""
    packed = data.selection.packed
    if packed and not fits_kaggle(recipe, packed.size):
        return replace(data, selection=data.selection.in_second_file())
    return data
