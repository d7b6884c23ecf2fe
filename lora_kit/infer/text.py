"""Predictors that write text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from peft import PeftModel
from transformers import BatchEncoding, PreTrainedModel, PreTrainedTokenizerBase

from ..evaluate.metric import Answer
from ..generation.loop import Inputs, text_inputs
from ..io.types import Message, Record, Row
from ..media.store import MediaStore
from ..tokens.encoders import ChatEncoder, Encoder, Seq2SeqEncoder, TextEncoder, with_training_day
from ..train.models import evaluating, stop_where_trained
from .config import PredictorConfig
from .json_responder import JsonResponder
from .predictor import Predictor, saved_tokenizer
from .responders import LabelResponder, Responder, share_context

FREE_TOKENS = 256  # Where the saved decoding sets no limit.


class TextPredictor(Predictor):
    """Answers a text, held to the labels or the JSON of training. `chat` also keeps a `history`."""

    one_input: tuple[type, ...] = (str,)

    def __init__(
        self, model: PreTrainedModel, config: PredictorConfig, encoder: Encoder, inputs: Inputs = text_inputs
    ) -> None:
        super().__init__(model, config)
        responder = LabelResponder if config.labels else JsonResponder if config.grammar else Responder
        self.tokenizer, self.responder = encoder.tokenizer, responder(encoder, config, inputs)
        self.history: list[Message] = []

    @classmethod
    def open(cls, model: PeftModel, config: PredictorConfig, adapter: Path, media: MediaStore | None) -> Self:
        encoder = cls.encoder_for(saved_tokenizer(adapter, config), config)
        stop_where_trained(model, encoder)
        return cls(model, config, encoder)

    @staticmethod
    def encoder_for(tokenizer: PreTrainedTokenizerBase, config: PredictorConfig) -> Encoder:
        if config.template_kwargs is None:
            return TextEncoder(tokenizer)
        return ChatEncoder(tokenizer, "last", **config.template_kwargs)

    @property
    def has_chat(self) -> bool:
        config = self.config
        return config.template_kwargs is not None and not (config.labels or config.grammar)

    def predict(self, rows: Sequence[Row], cap: int | None = None) -> list[Answer]:
        if self.config.greedy:
            return self.responder.answer(self.model, rows, cap)
        (room, _), answers = share_context(self.model, self.config.max_length, FREE_TOKENS), []
        for row in rows:
            inputs = self.tokenize(row["messages"][:-1], row.get("tools"))
            if 0 < (length := inputs["input_ids"].shape[1]) <= room:
                answers.append(Answer(self.write(inputs)))
            else:
                answers.append(
                    Answer("", f"Not answered: the prompt has {length:,} tokens, and 1 to {room:,} fit.")
                )
        return answers

    def chat(self, text: str) -> str:
        """An answer that takes `history` into account. history.clear() starts a new conversation."""
        asked: Message = {"role": "user", "content": text}
        reply = self.reply([*self.history, asked])
        self.history.extend([asked, {"role": "assistant", "content": reply}])
        return reply

    def reply(self, messages: list[Message]) -> str:
        """The next turn of a conversation, written freely."""
        return self.write(self.tokenize(self.opened(messages), self.config.tools))

    def write(self, inputs: BatchEncoding) -> str:
        """With the saved decoding. Where that samples, the same prompt still gets the same answer."""
        model, do_sample = self.model, self.config.do_sample
        decoding = {"max_new_tokens": model.generation_config.max_new_tokens or FREE_TOKENS}
        decoding |= {} if do_sample is None else {"do_sample": do_sample}
        with evaluating(model, model.config.dtype), torch.random.fork_rng(range(torch.cuda.device_count())):
            torch.manual_seed(0)
            [output] = model.generate(**inputs.to(model.device), **decoding)
        start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return self.tokenizer.decode(output[start:], skip_special_tokens=True)

    def tokenize(self, messages: list[Message], tools: list[Record] | None) -> BatchEncoding:
        if self.config.template_kwargs is None:
            return self.tokenizer("\n\n".join(each["content"] for each in messages), return_tensors="pt")
        template = with_training_day(self.tokenizer.get_chat_template())
        options = {
            **self.config.template_kwargs,
            "chat_template": template,
            "tools": tools or None,
        }
        return self.tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", **options
        )


class Seq2SeqPredictor(TextPredictor):
    """The same for an encoder-decoder model."""

    loader = "AutoModelForSeq2SeqLM"

    @staticmethod
    def encoder_for(tokenizer: PreTrainedTokenizerBase, config: PredictorConfig) -> Encoder:
        return Seq2SeqEncoder(tokenizer)
