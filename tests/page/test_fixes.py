"""From any state that a few edits, uploads and goals reach, the offered fixes lead somewhere."""

import os
import random

import pytest

from notebook_builder import RecipeError
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.file_options import FILE_OPTIONS
from notebook_builder.recipe.inputs import ENCODER, SMALL_MODEL
from notebook_builder.recipe.media import SPEECH_MODEL, VISION_MODEL
from notebook_builder.recipe.presets import PRESETS, SAMPLES
from tests.page.files import FILES
from tests.page.form import Page

pytestmark = pytest.mark.usefixtures("offline")
SEEDS = int(os.environ.get("FIX_SEEDS", "60"))
LONGEST_WAY = 8
TYPED = {
    "method": OPTIONS["method"].words,
    "model.id": [
        ENCODER,
        SMALL_MODEL,
        SPEECH_MODEL,
        VISION_MODEL,
        "facebook/dinov2-base",
        "google/flan-t5-base",
    ],
    "data.source": list(SAMPLES),
    "data.prompt_column": ["Said", "Question", "nowhere"],
    "data.response_column": ["Sort", "Answer", "chosen"],
    "data.prompt_template": ["Sort this: {Said}"],
    "data.format": ["text", "messages", "preference"],
    "data.max_rows": ["20", "all"],
    "data.system_prompt": ["Be brief."],
    "documents.learn": ["questions"],
    "quantization.mode": ["8bit", "none"],
    "lora.use_dora": [True],
    "hardware.gpu": ["2xT4", "L4"],
    "output.ollama": [True],
}


def wander(page, chance):
    def choose_goal():
        page.set({"goal": chance.choice(list(PRESETS))})

    def type_a_value():
        key = chance.choice(["method", "model.id", *TYPED])
        page.set({key: chance.choice(TYPED[key])})

    def upload():
        name = chance.choice(list(FILES))
        page.bring(name, FILES[name], chance.choice([None] * 2 * len(FILE_OPTIONS) + list(FILE_OPTIONS)))

    def reopen():
        if not page.preview()["errors"]:
            page.bring("earlier.ipynb", page.download())

    for step in chance.choices(
        [choose_goal, type_a_value, upload, reopen], [2, 4, 4, 1], k=chance.randint(2, 5)
    ):
        step()


def shown(page):
    return repr((page.form, page.state.heading(), page.state.files))


def follow_every_fix(page, way, done):
    """Each way ends where there is no error, or only errors without a fix. `done` holds what was seen to end."""
    state, here = page.state, shown(page)
    steps = [label for _, label in way]
    assert here not in dict(way), f"A circle, from {state.values} under {state.heading()}: {steps}"
    assert len(way) <= LONGEST_WAY, steps
    if here in done:
        return
    for label, changes in page.fixes().items():
        page.state = state
        follow_every_fix(page.send(kind="fix", values=changes), [*way, (here, label)], done)
    done.add(here)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_fixes_end_in_a_download_or_a_request_and_never_in_a_circle(seed, tmp_path):
    page, chance = Page(tmp_path), random.Random(seed)
    wander(page, chance)
    start = page.state
    follow_every_fix(page, [], set())

    page.state, way = start, {}
    page.set({})
    while fixes := page.fixes() or page.fixes(level="(?:warning|notice)"):  # Now advice is taken too.
        assert shown(page) not in way, (
            f"A circle, from {start.values} under {start.heading()}: {way.values()}"
        )
        label = way[shown(page)] = chance.choice(list(fixes))
        page.send(kind="fix", values=fixes[label])
    if asked := page.preview()["errors"]:
        assert set(asked) <= OPTIONS.keys()  # Each stands at the field that can meet it.
        with pytest.raises(RecipeError):
            page.download()
    else:
        assert page.download("main")


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ({"goal": "questions", "documents.learn": "questions", "hardware.gpu": "2xT4"}, "manual.pdf"),
        ({"goal": "text", "documents.learn": "questions"}, "unlabelled.csv"),
        ({"goal": "chat", "model.id": ENCODER}, "replies.csv"),
        ({"goal": "classifier", "model.id": SPEECH_MODEL}, "labelled.csv"),
    ],
)
def test_where_two_fixes_could_point_at_each_other(typed, name, page):
    assert page.set(typed).bring(name, FILES[name]).fixes()
    follow_every_fix(page, [], set())
