"""From a fresh page and one dropped file to the notebook that suits it."""

import pytest
from playwright.sync_api import expect

from tests.page.files import FILES, TOPICS
from tests.page.visitor import cell_in, goal_in, recipe_in, rows_in

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)


@pytest.mark.parametrize(
    ("name", "goal", "lesson", "trainer"),
    [
        ("labelled.csv", "classifier", "to predict “Sort” from “Said”", "SequenceClassification"),
        (
            "unlabelled.csv",
            "classifier",
            "each “Customer message” one of the labels",
            "SequenceClassification",
        ),
        ("faq.csv", "search", "to find the “Answer” for each “Question”", "SentenceTransformer"),
        ("pictures.zip", "images", "to give each image its “label”", "ImageClassif"),
        ("clips.zip", "speech", "to write each clip's", "SpeechSeq2Seq"),
        ("manual.pdf", "questions", "to answer from your documents", "CausalLM"),
    ],
)
def test_one_drop_and_one_click_give_a_fitting_notebook(fresh, name, goal, lesson, trainer):
    fresh.drop_files({name: FILES[name]})
    assert lesson in fresh.text("reading")
    expect(fresh.page.locator("#reading")).to_be_in_viewport(ratio=1)
    if name == "unlabelled.csv":
        expect(fresh.box("classify.labels")).to_be_in_viewport(ratio=1)
        fresh.box("classify.labels").fill("\n".join(TOPICS))
    notebook = fresh.download()
    assert goal_in(notebook) == goal and recipe_in(notebook)["data"]["source"] == name
    assert rows_in(notebook)["train"] and trainer in cell_in(notebook, "model") + cell_in(notebook, "train")


def test_another_reading_is_a_click_away_and_the_next_file_keeps_no_column_of_the_first(fresh):
    fresh.drop_files({"labelled.csv": FILES["labelled.csv"]})
    fresh.drop_files({"replies.csv": FILES["replies.csv"]})
    assert "Chat assistant: the model learns to write “We wrote” from “They wrote”" in fresh.text("reading")
    fresh.drop_files({"manual.pdf": FILES["manual.pdf"]})
    fresh.page.locator("#reading").get_by_role("button", name="Domain text").click()
    assert "style and terms" in fresh.text("reading")
    notebook = fresh.download()
    assert goal_in(notebook) == "text" and recipe_in(notebook)["data"]["prompt_column"] == ""


def test_a_file_that_does_not_suit_the_goal_is_offered_its_own_and_the_models_follow(fresh):
    def models():
        fresh.box("model.id").click()
        listed = fresh.page.locator("#suggestions li span").all_inner_texts()
        fresh.page.keyboard.press("Escape")
        return listed

    fresh.click("Speech", "radio")
    fresh.drop_files({"labelled.csv": FILES["labelled.csv"]})
    assert "metadata.csv of file_name and transcription" in fresh.text("problems")
    assert "1 problem" in fresh.text("verdict") and "column" not in fresh.text("problems")
    assert {"whisper" in name for name in models()} == {True}
    fresh.click("Use Classifier")
    assert "Fits the T4" in fresh.text("verdict")
    assert "MiniLM" in models()[0] and not any("whisper" in name for name in models())


def test_a_beginners_help_is_a_line_and_an_experts_is_whole(fresh):
    heights = fresh.page.locator("#basics .info-text:visible").evaluate_all(
        "(all) => all.map((each) => each.offsetHeight)"
    )
    assert len(heights) > 3 and max(heights) < 20
    fresh.click("Expert", "radio")
    expect(fresh.option("model.id")).to_contain_text("auto-images")
