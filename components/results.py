"""The column beside the form: verdict, download, problems, and the tabs."""

import gradio as gr

from .widgets import slot

OTHER_DOWNLOADS = """<p>For a machine of your own: the
<button data-action="download" data-what="script" aria-label="Download the script">script</button>, or a
<button data-action="download" data-what="bundle" aria-label="Download the bundle">bundle</button>
with its pins and launch commands.</p>"""
ROW_PICKER = """<button data-action="step" data-by="-1" aria-label="Previous row">‹</button>
<label><span id="row-unit">Row</span> <input id="row-number" inputmode="numeric" autocomplete="off"></label>
<button data-action="step" data-by="1" aria-label="Next row">›</button> <span>as the model sees it</span>"""
RECIPE = """<label for="yaml" class="quiet">Edit it here, and the form follows.</label>
<textarea id="yaml" aria-label="Recipe as YAML" spellcheck="false" autocapitalize="off" rows="14"
aria-describedby="yaml-error"></textarea><p id="yaml-error" role="alert"></p>
<button data-action="saveRecipe">Save as recipe.yaml</button>
<section id="command"></section>"""
# Gradio makes a tab's content when the tab is first opened, so it asks for the results then.
REFRESH = "loraPage.refresh();"


def lay_out_results(can_publish: bool) -> None:
    with gr.Column(elem_id="summary", elem_classes="card"):
        with gr.Row(elem_id="action-bar"):
            slot("verdict", "Planning…")
            gr.Button("Download notebook", variant="primary", elem_id="download", scale=0)
        slot("consent")
        slot("problems")
        slot("differences")
        slot("memory")
        slot("carrying")
        slot("steps")
        slot("other-downloads", OTHER_DOWNLOADS)
        if can_publish:
            with gr.Row(elem_id="publishing"):
                gr.LoginButton(icon=None, size="sm", scale=0, min_width=220)
                slot("publish", '<button data-action="askToPublish">Save to my Hub account…</button>')
    with gr.Tabs(elem_id="tabs", elem_classes="card"):
        with gr.Tab("Data"):
            slot("data-facts")
            slot("row-picker", ROW_PICKER)
            slot("data-row")
            slot("data-lengths")
            slot("data-evaluation")
            slot("data-new-rows")
        with gr.Tab("Plan"):
            slot("memory-parts")
            slot("choices", on_load=REFRESH)
        with gr.Tab("Notebook"):
            slot("cells", on_load=REFRESH)
        with gr.Tab("Recipe"):
            slot("recipe", RECIPE, on_load=REFRESH)
