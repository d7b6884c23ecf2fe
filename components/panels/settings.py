"""What the form would otherwise hide: values that differ from the goal's, and those that wait for consent."""

from collections.abc import Mapping

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.goals import serves_goal
from notebook_builder.recipe.presets import PRESETS

from ..state.form_state import FormState
from ..values import FormValue, in_words
from .elements import shorten

CHIP = Markup(
    '<span class="chip"><button data-action="reveal" data-key="{key}">{label}: {value}</button>'
    '<button data-action="remove" data-key="{key}" aria-label="Reset {label}">×</button></span>'
)
PENDING = Markup(
    "<p>{} from a link or a file must be accepted or declined first. "
    '<button class="fix" data-action="askForConsent">Review</button></p>'
)


def differences_panel(state: FormState) -> Markup:
    """Each with a way back, since a link or an earlier goal may have left it here."""
    differences = state.differences()
    if state.goal in PRESETS and not serves_goal(state.method, state.goal):
        differences = {"method": state.method, **differences}
    chips = Markup().join(
        CHIP.format(key=key, label=OPTIONS[key].label, value=shorten(in_words(value) or "empty", 40))
        for key, value in differences.items()
    )
    usual = PRESETS[state.goal].title if state.goal in PRESETS else "the defaults"
    return chips and Markup('<span class="quiet">Differs from {}:</span> {}').format(usual, chips)


def consent_panel(pending: Mapping[str, FormValue]) -> Markup:
    return PENDING.format(count_of(len(pending), "value")) if pending else Markup()
