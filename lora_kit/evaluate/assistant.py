"""Asking the trained model, in the way that training did."""

from collections.abc import Callable, Mapping, Sequence

from peft import PeftModel
from transformers import BatchEncoding, PreTrainedTokenizerBase

from ..io.rows import usual_system_prompt
from ..io.types import Message, Row
from ..tokens.encoders import with_training_day
from .metric import Answer
from .responders import Responder, to_be_answered

FREE_TOKENS = 256  # Where the saved decoding sets no limit.


class Assistant:
    """Answers and chats, with the training rows' system prompt and the tools of the example `row`.

    `model` returns the model to ask. A `responder` answers in batches, and holds labels to the trained ones.
    """

    def __init__(
        self,
        model: Callable[[], PeftModel],
        tokenizer: PreTrainedTokenizerBase,
        train_rows: list[Row],
        row: Row,
        template_kwargs: Mapping[str, object] | None = None,
        responder: Responder | None = None,
    ) -> None:
        self.model, self.tokenizer, self.responder = model, tokenizer, responder
        self.template_kwargs, self.tools, self.is_plain = (
            template_kwargs or {},
            row.get("tools"),
            "text" in row,
        )
        system_prompt = "" if self.is_plain else usual_system_prompt(train_rows)
        self.opening: list[Message] = [{"role": "system", "content": system_prompt}] if system_prompt else []
        self.history: list[Message] = []

    def answer(
        self, texts: str | Sequence[str], details: bool = False
    ) -> str | Answer | list[str] | list[Answer]:
        """An answer for one text, or a list of them for a list. `details` adds any confidence and note."""
        asked: list[list[Message]] = [
            [{"role": "user", "content": text}] for text in ([texts] if isinstance(texts, str) else texts)
        ]
        if self.responder:
            rows = [to_be_answered(messages, self.opening, self.tools) for messages in asked]
            answers = self.responder.answer(self.model(), rows)
        else:
            answers = [Answer(self.write(messages)) for messages in asked]
        shown = answers if details else texts_of(answers)
        return shown[0] if isinstance(texts, str) else shown

    def chat(self, text: str) -> str:
        """An answer that takes `history` into account. history.clear() starts a new conversation."""
        asked: Message = {"role": "user", "content": text}
        reply = self.write([*self.history, asked])
        self.history.extend([asked, {"role": "assistant", "content": reply}])
        return reply

    def write(self, messages: list[Message]) -> str:
        """What the model writes freely, with its saved decoding."""
        model = self.model()
        inputs = self.tokenize(messages, model.config.is_encoder_decoder).to(model.device)
        limit = model.generation_config.max_new_tokens or FREE_TOKENS
        [output] = model.generate(**inputs, max_new_tokens=limit)
        start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return self.tokenizer.decode(output[start:], skip_special_tokens=True)

    def tokenize(self, messages: list[Message], joined: bool) -> BatchEncoding:
        if self.is_plain or joined:
            text = "\n\n".join(message["content"] for message in self.opening + messages)
            return self.tokenizer(text, return_tensors="pt")
        return self.tokenizer.apply_chat_template(
            self.opening + messages,
            tools=self.tools,
            chat_template=with_training_day(self.tokenizer.get_chat_template()),
            add_generation_prompt=True,
            return_tensors="pt",
            **self.template_kwargs,
        )


def texts_of(answers: Sequence[Answer]) -> list[str]:
    """The answers' texts. Their notes are printed."""
    for note in {answer.note for answer in answers} - {""}:
        print("⚠️", note)
    return [answer.text for answer in answers]
