"""What the form would otherwise hide: expert values that are set, and values that wait for consent."""

from collections.abc import Mapping

from markupsafe import Markup

from notebook_builder.data.records import count_of
from notebook_builder.recipe import OPTIONS

from ..showing import changed_values, options_in_effect
from ..values import FormValue, in_words

CHIP = Markup(
    '<span class="chip"><button data-action="reveal" data-key="{key}">{label}: {value}</button>'
    '<button data-action="remove" data-key="{key}" aria-label="Reset {label}">×</button></span>'
)
PENDING = Markup(
    "<p>{} from a link or a file must be accepted or declined first. "
    '<button class="fix" data-action="askForConsent">Review</button></p>'
)


def expert_changes_panel(form: Mapping[str, FormValue]) -> Markup:
    in_effect = options_in_effect(form)
    chips = Markup().join(
        CHIP.format(key=key, label=OPTIONS[key].label, value=in_words(value)[:40])
        for key, value in changed_values(form).items()
        if OPTIONS[key].expert and key in in_effect
    )
    return chips and Markup('<p class="quiet">Expert values that differ from the default</p>') + chips


def consent_panel(pending: Mapping[str, FormValue]) -> Markup:
    return PENDING.format(count_of(len(pending), "value")) if pending else Markup()
