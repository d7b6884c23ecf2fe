"""Imported once by the process that workers are forked from, so that a new worker starts at once."""

import gc

import huggingface_hub.file_download
import huggingface_hub.hf_api  # noqa: F401
import nbformat  # noqa: F401
import tokenizers  # noqa: F401

from notebook_builder import Recipe, build

from ..panels import rewards  # noqa: F401
from ..state import events  # noqa: F401
from . import jobs, reopening  # noqa: F401

# Compiles the templates and parses the helpers. With a private file, nothing is read or fetched.
build(Recipe(data={"source": "rows.csv", "read_in_notebook": True}))
gc.freeze()  # Else each worker's first collection would copy all these shared pages.
