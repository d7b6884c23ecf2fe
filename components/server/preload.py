"""Imported once by the process that workers are forked from, so that a new worker starts at once."""

import gc
from functools import partial

import httpx2
import huggingface_hub.file_download
import huggingface_hub.hf_api
import nbformat  # noqa: F401
import tokenizers  # noqa: F401
from huggingface_hub.utils._http import hf_request_event_hook

from notebook_builder import Recipe, build
from notebook_builder.data.source import load_source
from notebook_builder.data.viewer import tls_context

from ..panels import rewards  # noqa: F401
from ..state import events  # noqa: F401
from . import jobs  # noqa: F401

# The Hub client is made anew after a fork, and would load the certificates again in each worker.
huggingface_hub.set_client_factory(
    partial(
        httpx2.Client,
        verify=tls_context(),
        follow_redirects=True,
        timeout=None,
        event_hooks={"request": [hf_request_event_hook]},
    )
)
# Compiles the templates and packs the library. With a private file, nothing is read or fetched.
build(Recipe(data={"source": "rows.csv", "read_in_notebook": True}))
load_source(Recipe(goal="classifier").data)  # What reading a file imports and compiles.
gc.freeze()  # Else each worker's first collection would copy all these shared pages.
