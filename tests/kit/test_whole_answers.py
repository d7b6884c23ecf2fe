"""No answer is cut where it could be whole, in training or afterwards."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from transformers import AutoTokenizer, PreTrainedConfig

from lora_kit.evaluate.evaluators import TextEvaluator
from lora_kit.export.decoding import decoding_for
from lora_kit.infer.config import PredictorConfig
from lora_kit.infer.responders import cap_for
from lora_kit.infer.text import TextPredictor
from lora_kit.tokens.batching import choose_batching
from lora_kit.tokens.encoders import IGNORED, ChatEncoder
from lora_kit.tokens.sequences import whole_answers
from notebook_builder.plan.auto_values import BATCHING
from tests.support.samples import chat
from tests.support.tiny_models import make_tiny_tokenizer

LONG = str(list(range(100)))


@pytest.mark.parametrize(
    ("rare", "count", "length"),
    [
        ([2600] * 5, 1000, 2608),
        ([2600] * 4 + [50_000], 1000, 2608),
        ([2600] * 4 + [50_000], 90_000, 8000),  # The sample may have missed a longer row that fits.
        ([50_000] * 50, 1000, 8000),
    ],
)
def test_every_row_that_fits_is_kept(rare, count, length):
    lengths = [300] * (1000 - len(rare)) + rare
    budget = {"plain": 3000, "checkpointed": 8000, "context": 32_768}
    assert (
        choose_batching(dict.fromkeys(BATCHING, "auto"), lengths, budget, count=count)["max_length"][0]
        == length
    )


def test_a_structured_answer_that_does_not_fit_is_left_out_and_counted(capsys):
    fits, too_long = ({"input_ids": [1] * n, "labels": [IGNORED] + [1] * (n - 1)} for n in (8, 9))
    assert whole_answers([fits, too_long], 8, "long_text", "Training") == [fits, too_long]
    assert whole_answers([fits, too_long], 8, "json", "Training") == [fits]
    assert "1 sequences over 8 tokens are left out" in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="No whole answer fits"):
        whole_answers([too_long], 8, "json", "Training")


@pytest.fixture
def ask(tmp_path):
    """Asks a model that writes `wanted` for each prompt. Returns the answers, and each call's rows and cap."""
    encoder = ChatEncoder(AutoTokenizer.from_pretrained(make_tiny_tokenizer(tmp_path, "qwen2_5")))

    def ask(wanted, expected=None, context=8192):
        calls = []

        def generate(_, prompts, cap):
            calls.append((len(prompts), cap))
            texts = [
                next(wanted[key] for key in wanted if key in encoder.tokenizer.decode(p)) for p in prompts
            ]
            return [(encoder.tokenizer.encode(text) + encoder.stop_ids[:1])[:cap] for text in texts]

        model = Mock(
            config=PreTrainedConfig(max_position_embeddings=context),
            generation_config=SimpleNamespace(eos_token_id=encoder.stop_ids),
        )
        trained, rows = [chat("Count", "[1, 2]")], [chat(prompt, expected or "?") for prompt in wanted]
        config = PredictorConfig("TextPredictor", "base", max_new_tokens=cap_for(encoder, trained, 1024))
        predictor = TextPredictor(model, config, encoder)
        predictor.responder.write_tokens = generate
        if expected:
            return TextEvaluator(encoder, trained, 1024).answer(predictor, rows), calls
        return predictor.predict(rows), calls

    return ask


def test_only_the_answers_that_were_cut_are_asked_again(ask):
    answers, calls = ask({"#few": "[1]", "#many": LONG})
    assert [(answer.text, answer.note) for answer in answers] == [("[1]", ""), (LONG, "")]
    assert calls[0][0] == 2
    assert {rows for rows, _ in calls[1:]} == {1}


def test_asking_again_ends_at_a_loop_and_at_the_context(ask):
    [looping], calls = ask({"#loop": "[1, " * 5000})
    assert looping.note.startswith("Cut off") and calls[-1][1] < 300
    [cramped], calls = ask({"#many": LONG}, context=256)
    assert cramped.note.startswith("Cut off") and 128 < calls[-1][1] < 256


def test_a_held_out_answer_that_is_longer_than_any_trained_one_has_room(ask):
    [answer], calls = ask({"#many": LONG}, expected=LONG)
    assert (answer.text, len(calls)) == (LONG, 1)


def test_only_open_ended_text_keeps_the_base_models_sampling():
    assert decoding_for("long_text") == decoding_for("plain_text") == {}
    assert decoding_for("short_text")["do_sample"] is False
