"""Document Q&A that looks passages up, executed on tiny models."""

import json

import pytest

from tests.support.documents import SCRIPTED_WRITER
from tests.support.search import stock_search_models

pytestmark = pytest.mark.model

# Random models neither find nor read. In their place: a reranker that counts shared words, and a reader that copies.
SCRIPTED_READER = """
from lora_kit.documents.pairs import key_words
from lora_kit.infer.responders import Responder
from lora_kit.search.rerankers import SpanFinder, sentences_of
import torch

SpanFinder.read = lambda self, pairs: [
    torch.tensor([10.0 * len(key_words(q) & key_words(text)) for text in sentences_of(p)]) for q, p in pairs
]

def copy_passages(self, model, rows, cap=None):
    is_tuned = any(weight.any() for name, weight in model.named_parameters() if "lora_B" in name)
    prompts = [row["messages"][-2]["content"] for row in rows]
    reads = lambda prompt: READS == ("tuned" if is_tuned else "untuned" if "do not say" in prompt else "checked")
    copy = lambda prompt: prompt.partition("About ")[2].partition("Question:")[0].strip()
    return [kit.Answer(copy(prompt) if reads(prompt) else "No idea.") for prompt in prompts]
Responder.answer = copy_passages
"""
ASKED = "Who is the doctor of the station?"


@pytest.fixture
def run(notebook, kernel, hub, tmp_path):
    stock_search_models(hub, tmp_path / "search")

    def run(script="", changes=()):
        kernel.load(
            notebook({"data.source": "sample-manual.md", "documents.learn": "lookup", **dict(changes)})
        )
        kernel.cells["data"] += SCRIPTED_WRITER + script
        return kernel.run_all()

    return run


def test_it_trains_among_distractors_and_answers_alike_from_the_zip(run, kernel, report):
    shown = run(changes={"output.merge": True})
    assert "holds 8 passages, of which 0 are new" in shown  # None is embedded twice.
    trained, held_out = (
        kernel.value(f"{{row['source_text'] for row in {side}}}") for side in ("train_rows", "eval_rows")
    )
    assert held_out and not {*trained} & {*held_out}
    rows = kernel.value("[tokenizer.decode(each['input_ids']) for each in task.train_data]")
    assert {text.count("About ") for text in rows} == {1, 2, 3}
    assert 0 < sum(text.count("The documents do not say.") == 2 for text in rows) < len(rows) / 4
    assert report()["passages"] == 8 and report()["baselines"]["from_memory"]["fact_recall"] is not None
    asked = f"({ASKED!r}, details=True)"
    assert kernel.value(f"kit.load('out/results.zip'){asked}") == kernel.value(f"answer{asked}")


@pytest.mark.parametrize("way", ["tuned", "checked"])
def test_the_user_gets_the_better_reader_which_names_its_source(way, run, kernel, report, adapter, tmp_path):
    run(SCRIPTED_READER + f"READS = {way!r}")
    kernel.execute("again = task.measure(model)")  # The loaded adapter, which is really measured.
    assert report()["way"] == way and report()["after"]["fact_recall"] > 0.9
    assert (report()["tuned"]["fact_recall"] > 0.9) == (way == "tuned")
    assert any(weight.any() for name, weight in adapter().items() if "lora_B" in name) == (way == "tuned")
    assert kernel.value("after is task.finished.outcome is not again and after == again")
    assert kernel.value(f"answer({ASKED!r})").endswith(
        "Source: sample-manual.md, Skerrow Station handbook > Emergencies"
    )
    said = kernel.value(f"answer({ASKED!r})").partition("\n\nSource")[0]  # It copies all that it is shown.
    [[found, *_]] = kernel.value(f"[[each.body for each in shown] for shown in answer.find([{ASKED!r}])]")
    assert "doctor" in said and len(said) < len(found)
    assert "Oakhollow" not in json.dumps(
        [file.read_text() for file in (tmp_path / "out/adapter").glob("*.json")]
    )

    for price in (7, 9):  # The second takes the place of the first.
        (tmp_path / "shop.txt").write_text(f"A postcard costs {price} crowns.\n\nStamps are sold out.")
        kernel.execute("answer.add('shop.txt')")
    said = kernel.value("answer('How many crowns is a postcard?')")
    assert "9 crowns" in said and "7 crowns" not in said and "Source: shop.txt, at “A postcard" in said
    kernel.execute("answer.retriever.settings['floor'] = 0")
    assert kernel.value("answer('Capital of Peru?')") == "The documents do not say."
