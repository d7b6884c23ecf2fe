"""Playing clips to Whisper: for training, for the loss and for transcribing."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel, WhisperFeatureExtractor
from transformers.modeling_outputs import BaseModelOutput

from ..evaluate.passes import in_batches
from ..io.types import Media, Row
from ..media.audio import SAMPLE_RATE, open_audio
from ..media.store import MediaStore, media_of
from ..tokens.encoders import IGNORED, Tokens
from ..tokens.media_ids import media_in
from ..tokens.transcripts import TRANSCRIPT_TOKENS, TranscriptEncoder

CLIPS_AT_ONCE = 8  # When measuring. Each is padded to 30 seconds, so all cost alike.
CLIPS_FOR_LANGUAGE = 24
MAX_KEPT_BYTES = 2**30  # In RAM.


class Listener:
    """Turns stored clips into Whisper's input, for training, the loss and transcribing."""

    def __init__(self, extractor: WhisperFeatureExtractor, store: MediaStore) -> None:
        self.extractor, self.store = extractor, store
        self.heard: dict[str, torch.Tensor] | None = None  # The encoder's outputs, while they are kept.

    @contextmanager
    def hearing_once(self) -> Iterator[None]:
        """For a model that does not change: the loss and the transcript of a clip share one pass of the encoder."""
        self.heard = {}
        try:
            yield
        finally:
            self.heard = None

    def hear(self, model: PreTrainedModel, clips: Sequence[Media]) -> BaseModelOutput:
        kept = self.heard or {}
        found = {clip["key"]: kept[clip["key"]].to(model.device) for clip in clips if clip["key"] in kept}
        if new := [clip for clip in clips if clip["key"] not in found]:
            outputs = model.get_encoder()(self.features(new).to(model.device, model.dtype)).last_hidden_state
            for clip, states in zip(new, outputs, strict=True):
                found[clip["key"]] = states
                if self.heard is not None and len(self.heard) * states.nbytes < MAX_KEPT_BYTES:
                    self.heard[clip["key"]] = states.cpu()
        return BaseModelOutput(torch.stack([found[clip["key"]] for clip in clips]))

    def features(self, clips: Sequence[Media]) -> torch.Tensor:
        sounds = [open_audio(self.store.files[clip["key"]]) for clip in clips]
        with torch.autocast("cpu", enabled=False):  # It goes through numpy, which has no bfloat16.
            return self.extractor(sounds, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features

    def collate(self, rows: list[Mapping[str, str]]) -> dict[str, torch.Tensor]:
        ids, labels = shifted(rows)  # type: ignore[arg-type]
        features = self.features([json.loads(row["media"])[0] for row in rows])
        return {"input_features": features, "decoder_input_ids": ids, "labels": labels}

    def log_probs(self, model: PreTrainedModel, sequences: list[Tokens]) -> list[float]:
        def compute(places: list[int]) -> list[float]:
            chosen = [sequences[at] for at in places]
            heard = self.hear(model, [media_in(each["input_ids"])[0] for each in chosen])
            ids, labels = (tensor.to(model.device) for tensor in shifted(chosen))
            logits = model(encoder_outputs=heard, decoder_input_ids=ids, use_cache=False).logits
            losses = torch.nn.functional.cross_entropy(
                logits.float().transpose(1, 2), labels, reduction="none"
            )
            return (-losses.sum(dim=1)).tolist()

        return in_batches([1] * len(sequences), CLIPS_AT_ONCE, compute)

    def generate(self, model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
        def compute(places: list[int]) -> list[list[int]]:
            opening = len(prompts[0])
            output = model.generate(
                encoder_outputs=self.hear(model, [media_in(prompts[at])[0] for at in places]),
                max_length=min(opening + cap, TRANSCRIPT_TOKENS),
                force_unique_generate_call=True,  # Else it drops the opening and the stop token.
                num_beams=1,
            )
            return output[:, opening:].tolist()

        return in_batches([1] * len(prompts), CLIPS_AT_ONCE, compute)


def shifted(sequences: Sequence[Tokens]) -> tuple[torch.Tensor, torch.Tensor]:
    """The decoder reads each token, and is to write the next."""
    ids = pad_sequence([torch.tensor(list(each["input_ids"])[:-1]) for each in sequences], True)
    return ids, pad_sequence([torch.tensor(each["labels"][1:]) for each in sequences], True, IGNORED)


def detect_language(model: PreTrainedModel, listener: Listener, rows: Sequence[Row]) -> str | None:
    """The code of the language that Whisper hears in the most clips. None if it knows only English."""
    if not getattr(model.generation_config, "is_multilingual", False):
        return None
    sample = rows[:: math.ceil(len(rows) / CLIPS_FOR_LANGUAGE)]
    clips = [media_of(row["messages"])[0] for row in sample]

    def compute(places: list[int]) -> list[int]:
        features = listener.features([clips[at] for at in places])
        return model.detect_language(features.to(model.device, model.dtype)).tolist()

    [(heard, count)] = Counter(in_batches([1] * len(clips), CLIPS_AT_ONCE, compute)).most_common(1)
    codes = {number: token.strip("<|>") for token, number in model.generation_config.lang_to_id.items()}
    print(f"Whisper hears the language {codes[heard]!r} in {count} of {len(clips)} clips.")
    return codes[heard]


def transcribe_as_trained(
    model: PreTrainedModel, encoder: TranscriptEncoder, sequences: list[Tokens]
) -> None:
    """Fix the language, and let the model write every token of the transcripts. Whisper bans some, such as brackets."""
    settings, used = model.generation_config, {token for each in sequences for token in each["labels"]}
    first = {each["labels"][len(encoder.opening)] for each in sequences}
    settings.suppress_tokens = [
        token for token in settings.suppress_tokens or [] if token not in used
    ] or None
    settings.begin_suppress_tokens = [
        token for token in settings.begin_suppress_tokens or [] if token not in first
    ] or None
    settings.forced_decoder_ids = None
    if encoder.language:
        settings.language, settings.task = encoder.language, "transcribe"
