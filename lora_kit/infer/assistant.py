"""Asking the saved adapter, in the way that training did."""

import weakref
from collections.abc import Sequence
from pathlib import Path

from peft import PeftModel
from transformers import BatchEncoding, GenerationConfig

from ..evaluate.metric import Answer
from ..evaluate.responders import to_be_answered
from ..io.rows import first_prompt, usual_system_prompt
from ..io.types import Message
from ..tasks.task import Task
from ..tokens.encoders import with_training_day

FREE_TOKENS = 256  # Where the saved decoding sets no limit.


class Assistant:
    """Holds a model that was just loaded from `adapter`. `row` is a held-out row, whose tools it asks with."""

    def __init__(self, model: PeftModel, adapter: Path, task: Task) -> None:
        if (adapter / "generation_config.json").exists():
            model.get_base_model().generation_config = GenerationConfig.from_pretrained(adapter)
        model.loaded_from = adapter
        self.loaded = weakref.ref(model)  # So that free_model can let go of it.
        self.adapter, self.task, self.responder = adapter, task, task.responder()
        self.row = (task.eval_rows or task.train_rows)[0]
        self.tools = self.row.get("tools")
        system_prompt = usual_system_prompt(task.train_rows)
        self.opening: list[Message] = [{"role": "system", "content": system_prompt}] if system_prompt else []

    @property
    def model(self) -> PeftModel:
        """Raises once a cell above has put an untrained or half-trained model in its place."""
        if (model := self.loaded()) is None or "loaded_from" not in vars(model):
            raise RuntimeError("Run the cell under “Use it” again: the saved adapter is no longer loaded.")
        return model

    def ask(self, conversations: Sequence[list[Message]]) -> list[Answer]:
        assert self.responder
        rows = [to_be_answered(messages, self.opening, self.tools) for messages in conversations]
        return self.responder.answer(self.model, rows)


class TextAssistant(Assistant):
    """Answers and chats with the saved adapter. `prompt` is that of a held-out row."""

    def __init__(self, model: PeftModel, adapter: Path, task: Task) -> None:
        super().__init__(model, adapter, task)
        self.prompt = first_prompt(self.row)
        self.history: list[Message] = []

    def answer(
        self, texts: str | Sequence[str], details: bool = False
    ) -> str | Answer | list[str] | list[Answer]:
        """An answer for one text, or a list of them for a list. `details` adds any confidence and note."""
        asked: list[list[Message]] = [
            [{"role": "user", "content": text}] for text in ([texts] if isinstance(texts, str) else texts)
        ]
        answers = self.ask(asked) if self.responder else [Answer(self.write(messages)) for messages in asked]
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
        model = self.model
        inputs = self.tokenize(self.opening + messages).to(model.device)
        limit = model.generation_config.max_new_tokens or FREE_TOKENS
        [output] = model.generate(**inputs, max_new_tokens=limit)
        start = 0 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1]
        return self.task.tokenizer.decode(output[start:], skip_special_tokens=True)

    def tokenize(self, messages: list[Message]) -> BatchEncoding:
        tokenizer = self.task.tokenizer
        if "text" in self.row or self.task.template_kwargs is None:
            return tokenizer("\n\n".join(message["content"] for message in messages), return_tensors="pt")
        return tokenizer.apply_chat_template(
            messages,
            tools=self.tools,
            chat_template=with_training_day(tokenizer.get_chat_template()),
            add_generation_prompt=True,
            return_tensors="pt",
            **self.task.template_kwargs,
        )


def texts_of(answers: Sequence[Answer]) -> list[str]:
    """The answers' texts. Their notes are printed."""
    for note in {answer.note for answer in answers} - {""}:
        print("⚠️", note)
    return [answer.text for answer in answers]
