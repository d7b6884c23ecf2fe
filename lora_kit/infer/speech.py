"""The predictor that transcribes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from peft import PeftModel
from transformers import PreTrainedModel, WhisperFeatureExtractor

from ..evaluate.metric import Answer
from ..io.types import Row
from ..media.audio import check_audio
from ..media.store import MediaStore, media_of
from ..tokens.media_ids import MediaIds
from ..tokens.transcripts import TRANSCRIPT_TOKENS, TranscriptEncoder
from ..train.speech import Listener
from .config import PredictorConfig
from .media import MediaPredictor
from .predictor import saved_tokenizer


class SpeechPredictor(MediaPredictor):
    """Transcribes the clip at a path, which may last 30 seconds."""

    loader = "AutoModelForSpeechSeq2Seq"
    takes = "audio"
    one_input = (str, Path, dict)
    packages = ("av", "soundfile", "soxr")

    def __init__(
        self, model: PreTrainedModel, config: PredictorConfig, encoder: TranscriptEncoder, listener: Listener
    ) -> None:
        super().__init__(model, config)
        self.encoder, self.listener, self.media = encoder, listener, listener.store

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        language = getattr(model.generation_config, "language", None)
        listener = Listener(
            WhisperFeatureExtractor.from_pretrained(adapter), media or MediaStore(check_audio)
        )
        return cls(model, config, TranscriptEncoder(saved_tokenizer(adapter, config), language), listener)

    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        encoder, cap, answers = self.encoder, cap or TRANSCRIPT_TOKENS, []
        prompts: list[list[int]] = [MediaIds(encoder.opening, media_of(row["messages"])) for row in rows]
        for output in self.listener.generate(self.model, prompts, cap):
            note = "" if encoder.stop_ids[0] in output else f"Cut off at {cap} tokens."
            answers.append(Answer(encoder.tokenizer.decode(output, skip_special_tokens=True).strip(), note))
        return answers
