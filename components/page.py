"""Lays the page out, joins its widgets to its script, and serves it.

The browser holds the form's state, and each request carries it. So the server keeps no session, and a
download is built from what is on screen at the click.
"""

import ipaddress
import json
import os
import signal
from collections.abc import Mapping
from pathlib import Path

import gradio as gr
from gradio.components import Component
from starlette.middleware import Middleware

from notebook_builder.recipe import OPTIONS

from .declarations import declarations
from .form import lay_out_form
from .results import lay_out_results
from .server.endpoints import add_endpoints
from .server.gate import Gate
from .server.routes import Routes
from .server.service import Service
from .server.workers import MAX_JOBS
from .widgets import slot

STATIC = Path(__file__).parent / "static"
HEADER = """<div><h1>LoRA Notebook</h1>
<p>Drop in your data, and get a Colab notebook that fine-tunes a model on it.</p></div>
<nav aria-label="Recipe"><button data-action="open">Open a recipe or notebook</button>
<button data-action="share">Share link</button><button data-action="reset">Start over</button></nav>"""
OVERLAYS = '<div id="toast" role="status"></div><dialog id="dialog"></dialog>'


def build_page(service: Service, can_publish: bool) -> gr.Blocks:
    with gr.Blocks(title="LoRA Notebook", analytics_enabled=False, fill_width=True) as page:
        page.space_id = None  # Else Gradio floats a badge over the header, and loads outside fonts for it.
        slot("header", HEADER)
        slot("overlays", OVERLAYS)  # Here, so that Undo is the next stop after Start over.
        with gr.Row(elem_id="columns"):
            with gr.Column(elem_id="form"):
                widgets = lay_out_form()
            with gr.Column(elem_id="results"):
                lay_out_results(can_publish)
        _join_script(page, widgets)
        add_endpoints(service)
    # Each API call is a session, for which Gradio describes every component anew. None changes on the server.
    for block in page.blocks.values():
        vars(block)["get_config"] = block.get_config().copy
    return page.queue(max_size=500)


def _join_script(page: gr.Blocks, widgets: Mapping[str, Component]) -> None:
    """These events run in the browser alone. The script hears the user's edits from the inputs themselves."""
    writer = gr.HTML(js_on_load="window.writeWidgets = () => trigger('submit');", elem_id="writer")
    writer.submit(
        None,
        None,
        [widgets[key] for key in OPTIONS],
        js="() => loraPage.takeWrites()",
        show_progress="hidden",
    )
    page.load(None, js=f"() => {{ loraPage.start({json.dumps(declarations())}); }}")


def _head() -> str:
    """Gradio's `css` argument rewrites selectors, and breaks those with a comma in brackets."""
    return f"<style>{_joined('*.css')}</style><script>(() => {{\n{_joined('*.js')}\n}})();</script>"


def _joined(pattern: str) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in sorted(STATIC.glob(pattern)))


def is_hosted(host: str) -> bool:
    if os.environ.get("SPACE_ID") or os.environ.get("LORA_NOTEBOOK_HOSTED"):
        return True
    try:
        return not ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host != "localhost"


def serve(host: str | None, port: int | None) -> None:
    on_space = bool(os.environ.get("SPACE_ID"))
    host = host or os.environ.get("GRADIO_SERVER_NAME") or ("0.0.0.0" if on_space else "127.0.0.1")
    can_publish = on_space and bool(os.environ.get("OAUTH_CLIENT_ID"))
    theme = gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="slate",
        font=["system-ui", "Segoe UI", "Helvetica", "Arial", "sans-serif"],
        font_mono=["ui-monospace", "Menlo", "Consolas", "monospace"],
    )
    # Even with analytics off, Gradio keeps a record of each API call and sums them all up after every one.
    os.environ.update(GRADIO_ANALYTICS_MAX_EVENTS="100", GRADIO_ANALYTICS_CACHE_FREQUENCY=str(10**9))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that uploads are deleted then, too.
    with Service(is_hosted(host)) as service:
        build_page(service, can_publish).launch(
            server_name=host,
            server_port=port,
            share=False,
            theme=theme,
            head=_head(),
            app_kwargs={"routes": Routes(service, can_publish).table(), "middleware": [Middleware(Gate)]},
            footer_links=["api"],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
            mcp_server=False,
            state_session_capacity=200,
            max_threads=MAX_JOBS,  # It also bounds the API calls under way, some of which wait for the Hub.
        )
