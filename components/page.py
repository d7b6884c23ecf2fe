"""Lays the page out, joins its widgets to its script, and serves it.

The browser holds the form's state, and each request carries it. So the server keeps no session, and a
download is built from what is on screen at the click.
"""

import ipaddress
import json
import os
import signal
from pathlib import Path

import gradio as gr
from starlette.middleware import Middleware

from . import (
    data,
    goal,
    hardware,
    lora,
    method,
    model,
    optimizer,
    output,
    predict,
    quantization,
    results,
    training,
)
from .declarations import declarations
from .form import Form, slot
from .server.endpoints import add_endpoints
from .server.gate import Gate
from .server.routes import Routes
from .server.service import Service
from .server.workers import MAX_JOBS

STATIC = Path(__file__).parent / "static"
STYLES = ("form", "results")
SCRIPTS = (
    "frame",
    "requests",
    "messages",
    "suggestions",
    "state",
    "widgets",
    "yaml",
    "showing",
    "consent",
    "results",
    "trial",
    "uploads",
    "downloads",
    "page",
)
GROUPS = (method, model, data, quantization, lora, optimizer, training, hardware, output, predict)
HEADER = """<div><h1>LoRA Notebook</h1>
<p>Four choices, and you have a Colab notebook that fine-tunes a model.</p></div>
<nav aria-label="Recipe"><button data-action="open">Open a recipe or notebook</button>
<button data-action="share">Share link</button><button data-action="reset">Start over</button></nav>"""
VIEWS = """<h2>Settings</h2><div role="radiogroup" aria-label="View">
<label><input type="radio" name="view" value="beginner">Beginner</label>
<label><input type="radio" name="view" value="expert">Expert</label></div>"""
OVERLAYS = '<div id="toast" role="status"></div><dialog id="dialog"></dialog>'


def build_page(service: Service, can_publish: bool) -> gr.Blocks:
    form = Form()
    with gr.Blocks(title="LoRA Notebook", analytics_enabled=False, fill_width=True) as page:
        page.space_id = None  # Else Gradio floats a badge over the header, and loads outside fonts for it.
        slot("header", HEADER)
        slot("overlays", OVERLAYS)  # Here, so that Undo is the next stop after Start over.
        with gr.Row(elem_id="columns"):
            with gr.Column(elem_id="form"):
                with gr.Column(elem_id="basics", elem_classes="card"):
                    goal.choose_goal()
                    model.choose_model(form)
                    data.choose_data(form)
                    hardware.choose_gpu(form)
                    data.choose_other_files(form)
                with gr.Column(elem_id="settings", elem_classes="card"):
                    slot("views", VIEWS)
                    slot("expert-changes")
                    method.choose_method(form)
                    for group in GROUPS:
                        group.lay_out(form)
                    training.lay_out_last(form)
            with gr.Column(elem_id="results"):
                results.lay_out(can_publish)
        _join_script(page, form)
        add_endpoints(service)
    # Each API call is a session, for which Gradio describes every component anew. None changes on the server.
    for block in page.blocks.values():
        vars(block)["get_config"] = block.get_config().copy
    return page.queue(max_size=500)


def _join_script(page: gr.Blocks, form: Form) -> None:
    """These events run in the browser alone. The script hears the user's edits from the inputs themselves."""
    writer = gr.HTML(js_on_load="window.writeWidgets = () => trigger('submit');", elem_id="writer")
    widgets = list(form.widgets.values())
    writer.submit(None, None, widgets, js="() => loraPage.takeWrites()", show_progress="hidden")
    page.load(None, js=f"() => {{ loraPage.start({json.dumps(declarations(form))}); }}")


def _head() -> str:
    """Gradio's `css` argument rewrites selectors, and breaks those with a comma in brackets."""
    style, script = (
        "\n".join((STATIC / f"{name}.{ending}").read_text(encoding="utf-8") for name in names)
        for names, ending in ((STYLES, "css"), (SCRIPTS, "js"))
    )
    return f"<style>{style}</style><script>(() => {{\n{script}\n}})();</script>"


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
