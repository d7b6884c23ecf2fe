"""A page on which others can try a trained model. As a Space's app.py, it serves the adapter beside it."""

import html
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import gradio as gr

import lora_kit
from lora_kit.evaluate.metric import Answer
from lora_kit.infer.predictor import Input, Predictor
from lora_kit.infer.text import TextPredictor
from lora_kit.io.types import Message

MAX_UPLOAD = "200mb"
KEPT_SECONDS = 3600  # Uploads and answers are deleted after this.
MODEL = "model"  # The queue that all calls share, since the model answers one at a time.


@contextmanager
def answering(predictor: Predictor) -> Iterator[None]:
    """Shows the cause of a refusal, and keeps no visitor's files in memory."""
    try:
        yield
    except (RuntimeError, TypeError, ValueError) as error:
        raise gr.Error(html.escape(str(error)), print_exception=False) from None
    finally:
        if predictor.media:
            predictor.media.files.clear()
            predictor.media.checked.clear()


def input_fields(predictor: Predictor) -> list[gr.components.Component]:
    config = predictor.config
    if predictor.takes == "audio":
        return [gr.Audio(label="Clip", type="filepath")]
    if predictor.takes == "image":
        image = gr.Image(label="Image", type="filepath", image_mode=None)
        return (
            [image, gr.Textbox(config.image_prompt or "", label="Prompt")] if config.resolution else [image]
        )
    return [gr.Textbox(label=label, lines=3) for label in ("Text", "Second text")[: 1 + config.pairs]]


def add_single(predictor: Predictor) -> None:
    def predict(first: str | None, second: str | None = None) -> tuple[str, float | None, str]:
        """The answer, its confidence if it has one, and any note."""
        if not (first or "").strip():
            raise gr.Error(f"There is no {predictor.takes} to answer.", print_exception=False)
        asked: Input = (first or "", second or "") if predictor.config.pairs else first or ""
        options = {"prompt": second or ""} if predictor.config.resolution else {}
        with answering(predictor):
            answer = cast(Answer, predictor(asked, details=True, **options))
        return answer.text, answer.confidence, answer.note

    fields, button = input_fields(predictor), gr.Button("Answer", variant="primary")
    outputs = [
        gr.Textbox(label="Answer"),
        gr.Number(None, label="Confidence", precision=4),
        gr.Textbox(label="Note"),
    ]
    button.click(predict, fields, outputs, api_name="predict", concurrency_id=MODEL)


def add_chat(predictor: TextPredictor) -> None:
    def chat(text: str, history: list[Message] | None) -> tuple[str, list[Message]]:
        """Takes a message and the conversation so far. Returns an empty message and the longer conversation."""
        messages: list[Message] = [
            {"role": turn["role"], "content": "".join(part.get("text", "") for part in turn["content"])}  # type: ignore[attr-defined]
            for turn in history or []
        ]
        messages.append({"role": "user", "content": text})
        with answering(predictor):
            return "", [*messages, {"role": "assistant", "content": predictor.reply(messages)}]

    fields = (
        gr.Chatbot(label="Conversation", render_markdown=False),
        gr.Textbox(label="Message", submit_btn=True),
    )
    fields[1].submit(chat, fields[::-1], fields[::-1], api_name="chat", concurrency_id=MODEL)


def add_file(predictor: Predictor) -> None:
    def answer_file(path: str | None) -> str | None:
        """The file's rows with their answers, as a workbook for a workbook and otherwise as CSV."""
        if not path:
            raise gr.Error("There is no file to answer.", print_exception=False)
        name = "answers.xlsx" if path.lower().endswith(".xlsx") else "answers.csv"
        with answering(predictor), tempfile.TemporaryDirectory() as folder:
            written = lora_kit.predict_file(predictor, path, Path(folder, name))
            return answers.move_resource_to_block_cache(written)

    label = (
        "A table with the columns of training"
        if predictor.takes == "text"
        else f"A zip of {predictor.takes} files"
    )
    rows, button, answers = (
        gr.File(label=label),
        gr.Button("Answer the file", variant="primary"),
        gr.File(label="Answers"),
    )
    button.click(answer_file, rows, answers, api_name="answer_file", concurrency_id=MODEL)


def build_demo(predictor: Predictor) -> gr.Blocks:
    with gr.Blocks(title="Try the model", analytics_enabled=False, delete_cache=(600, KEPT_SECONDS)) as demo:
        gr.HTML(f"<h1>A fine-tuned {html.escape(Path(predictor.config.base_model).name)}</h1>")
        if isinstance(predictor, TextPredictor) and predictor.has_chat:
            with gr.Tab("Chat"):
                add_chat(predictor)
        with gr.Tab("One input"):
            add_single(predictor)
        with gr.Tab("A file"):
            add_file(predictor)
    return demo


def serve(predictor: Predictor, host: str | None, port: int | None) -> None:
    build_demo(predictor).launch(
        server_name=host,
        server_port=port,
        share=False,
        theme=gr.themes.Base(
            font=["system-ui", "sans-serif"], font_mono=["monospace"]
        ),  # No fonts are fetched.
        footer_links=["api"],
        max_file_size=MAX_UPLOAD,
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
    )


if __name__ == "__main__":
    serve(lora_kit.load(Path(__file__).with_name("adapter")), host=None, port=None)  # A Space sets both.
