"""What counts as an error in a transcript, and which language Whisper is taken to hear."""

from types import SimpleNamespace

import jiwer
import pytest
import torch
import transformers

from lora_kit.evaluate.error_rates import TranscriptEvaluator, error_rates
from lora_kit.evaluate.metric import Answer
from lora_kit.evaluate.normalising import normalise_transcript
from lora_kit.media.audio import check_audio
from lora_kit.media.store import MEDIA_MARK, MediaStore
from lora_kit.tokens.transcripts import TranscriptEncoder
from lora_kit.train.speech import Listener, detect_language
from tests.support.tiny_media import clip, make_whisper_tokenizer


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return transformers.AutoTokenizer.from_pretrained(
        make_whisper_tokenizer(tmp_path_factory.mktemp("whisper"))
    )


def row_of(text, media):
    asked = {"role": "user", "content": MEDIA_MARK, "media": [media]}
    return {"messages": [asked, {"role": "assistant", "content": text}]}


@pytest.mark.parametrize(
    ("language", "said", "heard", "rate"),
    [
        ("en", "seven", "7.", 0),
        (None, "7", "Seven", 0),
        ("en", "one two three", "1, 2, 3", 0),
        ("en", "zero zero seven", "007", 0),
        ("en", "one thousand two hundred dollars", "$1,200", 0),
        ("en", "one point five mg, fifty percent", "1.5mg, 50%", 0),
        ("en", "seven", "8", 1),
        ("en", "four one five two", "4153", 1 / 4),
        ("en", "1.5 mg", "15 mg", 1 / 4),
        ("de", "einundzwanzig Pumpen", "21 Pumpen", 0),
        ("de", "null sieben", "07", 0),
        ("de", "zwölf Pumpen", "21 Pumpen", 1 / 2),
        ("ja", "今日は七時", "今日は7時", 0),
        ("haw", "7 mau", "7 mau", 0),
    ],
)
def test_a_number_is_right_however_it_is_written(tokenizer, language, said, heard, rate):
    rows = [row_of(said, {"name": "a.wav", "key": "a"})]
    evaluator = TranscriptEvaluator(TranscriptEncoder(tokenizer, language), rows, 448)
    assert evaluator.outcome(rows, [Answer(heard, "")]).values["wer"] == [rate]


def test_accents_stay_and_punctuation_goes():
    assert normalise_transcript(" It’s “Zoë”—नमस्ते! ", "en") == "its zoë नमस्ते"


def test_a_number_counts_with_its_letters():
    assert normalise_transcript("Room 7", "en") == "room seven"


def test_the_mean_of_the_clips_rates_is_the_rate_of_all():
    said, heard = ["one two three four five", "six", "a b"], ["one too three five", "six six six", ""]
    assert sum(error_rates(said, heard)) / 3 == pytest.approx(jiwer.wer(said, heard)) == 6 / 8


def test_the_language_is_the_one_heard_in_most_clips():
    """A stand-in for Whisper hears a low tone as Danish, and a high one as English."""
    settings = SimpleNamespace(is_multilingual=True, lang_to_id={"<|da|>": 0, "<|en|>": 1})
    model = SimpleNamespace(generation_config=settings, device="cpu", dtype=torch.float32)
    model.detect_language = lambda features: (features[:, :, 10].argmax(dim=1) > 30).long()
    store = MediaStore(check_audio)
    listener = Listener(transformers.WhisperFeatureExtractor(), store)
    low, high = (row_of("Metformin", store.add("a.wav", clip(pitch))) for pitch in (200, 4000))
    assert detect_language(model, listener, [low, high, high]) == "en"
    assert detect_language(model, listener, [high, low, low]) == "da"
    settings.is_multilingual = False
    assert detect_language(model, listener, [low]) is None
