"""Makes an option's widget from its declaration, and the places that the script fills."""

from typing import Any

import gradio as gr
from gradio.components import Component

from notebook_builder.recipe import Option

from .values import DEFAULTS, is_typed
from .wording import help_line

CODE = ("rewards.code", "rewards.pattern")


def slot(name: str, content: str = "", on_load: str | None = None) -> gr.HTML:
    """A place that the page's script fills."""
    return gr.HTML(
        f'<div id="{name}">{content}</div>', apply_default_css=False, elem_classes="slot", js_on_load=on_load
    )


def widget(option: Option) -> Component:
    is_code = option.kind is dict or option.key in CODE
    classes = ["option"]
    if option.expert:
        classes.append("expert")
    if option.closed and is_typed(option):
        classes.append("listed")
    if is_code:
        classes.append("code")
    common: dict[str, Any] = {
        "value": DEFAULTS[option.key],
        "label": option.label,
        "info": help_line(option),
        "interactive": True,
        "elem_id": option.key.replace(".", "-"),
        "elem_classes": classes,
        "min_width": 150,
    }
    if option.kind is bool and option.words:
        return gr.Radio([*option.words, ("on", "true"), ("off", "false")], **common)
    if option.kind is bool:
        return gr.Checkbox(**common)
    if option.closed and option.kind is tuple:
        return gr.CheckboxGroup(option.words, **common)
    if not is_typed(option):
        return gr.Radio(option.words, **common)
    # Numbers and long lists of words are typed too, so that a bad value gets the recipe's own message.
    # Gradio's dropdown would drop what was typed, or take the first word that holds it.
    return gr.Textbox(
        lines=2 if option.multiline or is_code else 1,
        max_lines=16 if is_code else 8 if option.multiline else 1,
        placeholder="name: value" if option.kind is dict else None,
        html_attributes=gr.InputHTMLAttributes(autocomplete="off", autocapitalize="off", spellcheck=False),
        **common,
    )
