"""The form: the basic choices, and below them each group of settings."""

import gradio as gr
from gradio.components import Component
from markupsafe import Markup

from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.presets import PRESETS

from .widgets import slot, widget

GROUPS = {
    "Documents": "documents",
    "Images and speech": "media",
    "Classifier": "classify",
    "Preferences": "preference",
    "Generation": "generation",
    "Model details": "model",
    "Data details": "data",
    "Quantization": "quantization",
    "LoRA": "lora",
    "Optimizer": "optimizer",
    "Training": "training",
    "Several GPUs": "hardware",
    "Output": "output",
    "Rows to answer": "predict",
    "Logging and profiling": "logging",
    "Other trainer arguments": "extra",
}
# These come first in their group. The rest follow as they are declared, so a new option needs no entry.
FIRST = (
    "data.system_prompt",
    "data.prompt_template",
    "data.max_rows",
    "optimizer.learning_rate",
    "optimizer.optim",
    "optimizer.weight_decay",
    "optimizer.adam_beta1",
    "training.num_train_epochs",
    "training.per_device_train_batch_size",
)
SIDE_BY_SIDE = {
    "data.prompt_column": "data.response_column",
    "data.config": "data.split",
    "generation.num_generations": "generation.max_completion_length",
    "lora.r": "lora.lora_alpha",
    "optimizer.adam_beta1": "optimizer.adam_beta2",
    "training.num_train_epochs": "training.max_length",
    "training.per_device_train_batch_size": "training.gradient_accumulation_steps",
    "hardware.num_gpus": "hardware.num_nodes",
}
GOAL = Markup(
    '<label class="goal"><input type="radio" name="goal" value="{}">'
    "<strong>{}</strong><span>{}</span></label>"
)
GOALS = Markup(
    "<fieldset><legend>Goal</legend>{}</fieldset>"
    '<button class="skip" data-action="skip">Skip to the download</button>'
)
UPLOAD = """<div class="file"><button class="upload" data-action="upload" data-key="{key}">
<strong>Upload {noun}</strong> or drop it here</button><p role="status"></p><progress hidden></progress>
<button class="remove" data-action="remove" data-key="{key}" hidden>Remove</button></div>"""
VIEWS = """<h2>Settings</h2><div role="radiogroup" aria-label="View">
<label><input type="radio" name="view" value="beginner">Beginner</label>
<label><input type="radio" name="view" value="expert">Expert</label></div>"""
TRIAL = """<h3>Try the rewards</h3>
<label>A sample answer<textarea id="trial-answer" rows="2" maxlength="20000"
placeholder="Type what the model might say, to see its score"></textarea></label>
<label id="trial-right-label">The reference answer, from the row in the preview
<textarea id="trial-right" rows="2" maxlength="20000"></textarea></label>
<section id="trial-scores" role="status"></section>"""


def lay_out_form() -> dict[str, Component]:
    """Returns the widgets by key."""
    widgets: dict[str, Component] = {}

    def place(*keys: str) -> None:
        for key in keys:
            if key not in widgets:
                widgets.update(_row_of(key))

    with gr.Column(elem_id="basics", elem_classes="card"):
        place("data.source")
        slot("reading")
        place("classify.labels")  # Here, it is in view when a dropped sheet asks for it.
        goals = Markup().join(GOAL.format(name, goal.title, goal.summary) for name, goal in PRESETS.items())
        slot("goals", GOALS.format(goals))
        place("data.config", "data.prompt_column", "model.id", "hardware.gpu", *FILE_OPTIONS)
    with gr.Column(elem_id="settings", elem_classes="card"):
        slot("views", VIEWS)
        place("method")
        with gr.Column(elem_id="group-rewards"):  # Never folded: the rewards are what the model learns from.
            place(*_keys_of("rewards"))
            slot("trial", TRIAL)
        for title, group in GROUPS.items():
            # The script folds it. Gradio makes a closed group's widgets late, and resets them a frame later.
            with gr.Accordion(title, open=True, elem_id=f"group-{group}", elem_classes="fold"):
                place(*_keys_of(group))
    return widgets


def _keys_of(group: str) -> list[str]:
    return [key for key in (*FIRST, *OPTIONS) if key.partition(".")[0] == group]


def _row_of(key: str) -> dict[str, Component]:
    """The option's widget, with its neighbour beside it or its upload box below it."""
    if key in SIDE_BY_SIDE:
        with gr.Row(elem_classes="pair"):
            return {each: widget(OPTIONS[each]) for each in (key, SIDE_BY_SIDE[key])}
    row = {key: widget(OPTIONS[key])}
    if key in FILE_OPTIONS:
        slot(f"upload-{key.replace('.', '-')}", UPLOAD.format(key=key, noun=FILE_OPTIONS[key].noun))
    return row
