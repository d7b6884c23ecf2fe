"""Makes each option's widget from its declaration. The group files only say where it goes."""

from typing import Any

import gradio as gr
from gradio.components import Component

from notebook_builder.recipe import OPTIONS, SECTIONS, Option

from .values import DEFAULTS


class Form:
    def __init__(self) -> None:
        self.widgets: dict[str, Component] = {}
        self.group_of: dict[str, str] = {}  # For the options that are inside a group that folds.

    def add(self, *keys: str) -> None:
        for key in keys:
            self.widgets[key] = _widget(OPTIONS[key])

    def add_pair(self, left: str, right: str) -> None:
        with gr.Row(elem_classes="pair"):
            self.add(left, right)

    def add_rest(self, group: str) -> None:
        """Whatever the group's file did not place, so that a new option shows up unaided."""
        self.add(
            *(option.key for option in SECTIONS[group].options().values() if option.key not in self.widgets)
        )

    def fold(self, group: str, title: str) -> gr.Accordion:
        keys = (option.key for option in SECTIONS[group].options().values())
        self.group_of |= {key: group for key in keys if key not in self.widgets}
        # The script folds it. Gradio makes a closed group's widgets late, and resets them a frame after that.
        return gr.Accordion(title, open=True, elem_id=f"group-{group}", elem_classes="fold")


def slot(name: str, content: str = "", on_load: str | None = None) -> gr.HTML:
    """A place that the page's script fills."""
    return gr.HTML(
        f'<div id="{name}">{content}</div>', apply_default_css=False, elem_classes="slot", js_on_load=on_load
    )


def late_slot(name: str, content: str = "") -> gr.HTML:
    """Gradio makes a tab's content when the tab is first opened, so it asks for the results then."""
    return slot(name, content, "loraPage.refresh();")


def _widget(option: Option) -> Component:
    common: dict[str, Any] = {
        "value": DEFAULTS[option.key],
        "label": option.label,
        "info": option.help,
        "interactive": True,
        "elem_id": option.key.replace(".", "-"),
        "elem_classes": ["option", *["expert"] * option.expert],
        "min_width": 150,
    }
    if option.kind is bool and option.words:
        return gr.Radio([*option.words, ("on", "true"), ("off", "false")], **common)
    if option.kind is bool:
        return gr.Checkbox(**common)
    if option.closed and option.kind is tuple:
        return gr.CheckboxGroup(option.words, **common)
    if option.closed:
        return (gr.Radio if len(option.words) <= 4 else gr.Dropdown)(option.words, **common)
    # Numbers are typed too, so that 2e-4 and auto will do, and a bad value gets the recipe's own message.
    return gr.Textbox(
        lines=2 if option.multiline else 1,
        max_lines=8 if option.multiline else 1,
        html_attributes=gr.InputHTMLAttributes(autocomplete="off", autocapitalize="off", spellcheck=False),
        **common,
    )
