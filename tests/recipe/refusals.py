import pytest

from notebook_builder import RecipeError


def refused(code):
    """As pytest.raises, for a RecipeError whose only problem has this code."""
    return pytest.raises(RecipeError, check=lambda error: [each.code for each in error.problems] == [code])
