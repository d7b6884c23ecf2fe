"""Imported once by the process that workers are forked from, so that a new worker starts at once."""

import encodings.idna  # noqa: F401
import gc
from functools import partial

import httpx2
import huggingface_hub.file_download
import huggingface_hub.hf_api
import nbformat  # noqa: F401
import tokenizers  # noqa: F401
from huggingface_hub.utils._http import hf_request_event_hook

from lora_kit.io.options import FileOptions
from notebook_builder import Recipe, build
from notebook_builder.data.source import load_source
from notebook_builder.data.viewer import tls_context
from notebook_builder.recipe.presets import SAMPLES
from notebook_builder.suggest.readings import readings_of

from ..panels import rewards  # noqa: F401
from ..state import events
from ..state.form_state import FormState
from . import jobs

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
# What a first upload imports, compiles and looks up in the catalog. With a private file, nothing is fetched.
private = Recipe(data={"source": "rows.csv", "read_in_notebook": True})
build(private)
jobs.preview(jobs.Order(private, private, reads_files=True), None, None)
events.answer_event(FormState(), None, None)
for goal in ("classifier", "search", "extraction"):
    data = Recipe(goal=goal).data
    readings_of(SAMPLES[data.source], FileOptions())
    _ = load_source(data).faults
gc.freeze()  # Else each worker's first collection would copy all these shared pages.
