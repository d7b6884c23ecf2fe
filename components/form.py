"""Makes each option's widget from its declaration. The group files only say where it goes."""

from typing import Any

import gradio as gr
from gradio.components import Component

from notebook_builder.recipe import OPTIONS, Option

from .values import DEFAULTS, is_typed

CODE = ("rewards.code", "rewards.pattern")


class Form:
    def __init__(self) -> None:
        self.widgets: dict[str, Component] = {}
        self.group_of: dict[str, str] = {}  # For the options that are inside a group's box.

    def add(self, *keys: str) -> None:
        for key in keys:
            self.widgets[key] = _widget(OPTIONS[key])

    def add_pair(self, left: str, right: str) -> None:
        with gr.Row(elem_classes="pair"):
            self.add(left, right)

    def add_rest(self, group: str) -> None:
        """Whatever the group's file did not place, so that a new option shows up unaided."""
        self.add(*self._unplaced(group))

    def claim(self, group: str) -> None:
        """The rest of the group goes in one box, `#group-NAME`, which is hidden when they all are."""
        self.group_of |= dict.fromkeys(self._unplaced(group), group)

    def _unplaced(self, group: str) -> list[str]:
        return [key for key in OPTIONS if key.partition(".")[0] == group and key not in self.widgets]

    def fold(self, group: str, title: str) -> gr.Accordion:
        self.claim(group)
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
        "info": option.help,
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
