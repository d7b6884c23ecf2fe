"""The first choice: what the model should learn to do."""

from markupsafe import Markup

from notebook_builder.recipe.presets import PRESETS

from .form import slot

CARD = Markup(
    '<label class="goal"><input type="radio" name="goal" value="{}">'
    "<strong>{}</strong><span>{}</span></label>"
)


def choose_goal() -> None:
    cards = Markup().join(CARD.format(name, preset.title, preset.summary) for name, preset in PRESETS.items())
    slot("goals", Markup("<fieldset><legend>Goal</legend>{}</fieldset>").format(cards))
