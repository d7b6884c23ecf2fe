"""Learning to transcribe speech with Whisper."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas
from peft import PeftModel
from transformers import PreTrainedModel

from ..evaluate.error_rates import (
    CHARACTER_ERROR_RATE,
    WORD_ERROR_RATE,
    TranscriptEvaluator,
    worst_transcripts,
)
from ..evaluate.metric import LOSS, Metric, Outcome
from ..evaluate.tables import sample_table
from ..export.decoding import decoding_for
from ..infer.speech import SpeechPredictor
from ..io.types import Media, Row
from ..media.audio import SAMPLE_RATE, open_audio
from ..media.store import media_of
from ..runtime.preflight import Environment
from ..runtime.process import is_script
from ..tokens.encoders import Tokens
from ..tokens.media_ids import media_in
from ..tokens.transcripts import TRANSCRIPT_TOKENS, WITHOUT_SPACES, TranscriptEncoder, whole_transcripts
from ..train.models import prepare_quantized_layers
from ..train.speech import Listener, transcribe_as_trained
from .media import MediaTask


class SpeechTask(MediaTask):
    """Audio clips with their transcripts, which are graded by word and character error rate."""

    encoder: TranscriptEncoder
    predictor_class = SpeechPredictor
    pipeline_tag = "automatic-speech-recognition"

    def __init__(
        self,
        env: Environment,
        encoder: TranscriptEncoder,
        listener: Listener,
        train_rows: list[Row],
        eval_rows: list[Row],
    ) -> None:
        super().__init__(env, encoder, train_rows, eval_rows, "transcripts")
        self.listener = listener

    def choose_metrics(self) -> list[Metric]:
        by_words = [] if self.encoder.language in WITHOUT_SPACES else [WORD_ERROR_RATE]
        return [*by_words, CHARACTER_ERROR_RATE, LOSS]

    def length_of(self, item: Tokens) -> int:
        return TRANSCRIPT_TOKENS

    def cut(self, items: list[Tokens], name: str) -> list[Tokens]:
        return whole_transcripts(items, self.limit, name)

    def show(self, item: Tokens) -> None:
        if not is_script():
            from IPython.display import Audio, display

            clip = self.listener.store.files[media_in(item["input_ids"])[0]["key"]]
            display(Audio(open_audio(clip), rate=SAMPLE_RATE))
        super().show(item)

    def prepare_model(self, model: PreTrainedModel) -> None:
        prepare_quantized_layers(model)
        self.prepare_merged(model)

    def prepare_merged(self, model: PreTrainedModel) -> None:
        transcribe_as_trained(model, self.encoder, self.train_data)

    def log_probs(self, model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
        return self.listener.log_probs(model, sequences)

    def evaluator(self) -> TranscriptEvaluator:
        return TranscriptEvaluator(self.encoder, self.train_rows, self.max_length)

    def outcome(self, model: PreTrainedModel, before: Outcome | None) -> Outcome:
        with self.listener.hearing_once():
            return super().outcome(model, before)

    def baselines(self, model: PreTrainedModel) -> dict[str, Outcome]:
        return {}

    def tables(self, metrics: Sequence[Metric], before: Outcome, after: Outcome) -> list[pandas.DataFrame]:
        return [worst_transcripts(metrics[0], after), sample_table(before, after)]

    def decoding(self, model: PeftModel) -> Mapping[str, object]:
        return decoding_for(self.kind)

    def save(self, model: PeftModel, adapter: Path) -> None:
        super().save(model, adapter)
        self.listener.extractor.save_pretrained(adapter)

    def card_details(self) -> dict[str, object]:
        return {"language": self.encoder.language}

    def predictor(self, model: PreTrainedModel) -> SpeechPredictor:
        return SpeechPredictor(model, self.predictor_config(model), self.encoder, self.listener)

    def example(self) -> Media:
        return media_of(self.example_row()["messages"])[0]
