"""Everything that the app can learn about a recipe's data before a GPU is spent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from lora_kit.io.rows import add_system_prompt
from lora_kit.kinds.known import kind_of
from lora_kit.tokens.chat_templates import without_defaults
from lora_kit.tokens.encoders import Encoder, ExchangeEncoder, Seq2SeqEncoder
from lora_kit.tokens.image_encoder import ImageEncoder
from lora_kit.tokens.sequences import cut_sequence, split_by_role

from ..catalog.places import unzipped_folder
from ..recipe import DataOptions, ModelOptions, Problem
from ..recipe.classifying import ClassifyOptions
from .cache import remembered
from .encoding import Encoded, Encoding, MediaEncoding, TaskEncoder
from .labelled_texts import LabelledTextEncoder
from .lengths import THINNED_ANSWERS, Lengths, costly_answers, count_characters, measure_rows
from .more_rows import EARLIER, MORE, more_places, read_earlier, with_earlier, with_more_rows
from .records import DataNeeds, Progress, Source
from .selection import Selection, select_rows, with_labels_merged, with_overlap_counted
from .source import load_source, local_path, without_collector
from .template_checks import check_vocabulary, choose_thinking
from .text_checks import check_control_tokens
from .tokenizer import LightTokenizer, load_tokenizer

HUB_ROWS = 500  # What max_rows: auto takes of a Hub data set.
Chosen = tuple[str, int | str, str]  # An option's key, the value that its auto became, and the reason.


@dataclass(frozen=True, eq=False)
class DataFacts:
    selection: Selection
    system_prompt: str
    encoder: Encoder | None  # None when the tokenizer could not be had.
    lengths: Lengths | None
    problems: tuple[Problem, ...]
    completion_length: int = 0  # The part of max_length that a prompt must leave free.
    paths: tuple[tuple[str, Path], ...] = ()  # Where each option that may name a file here points.
    media: MediaEncoding | None = None
    choices: tuple[Chosen, ...] = ()  # What the rows decided.

    @property
    def is_text(self) -> bool:
        return self.selection.train.shape == "text"

    @property
    def lengths_are_final(self) -> bool:
        return bool(self.lengths and self.lengths.sequences and self.selection.train.kind == "file")

    def guess_lengths(self) -> list[int]:
        """Without the tokenizer: about 3.5 characters a token, and 30 tokens of template."""
        rows = self.selection.rows
        sample = rows[:: len(rows) // 1000 + 1]
        return [round((count_characters(row) + len(self.system_prompt)) / 3.5) + 30 for row in sample]

    def answers_not_previewed(self, index: int) -> list[int]:
        """The places of a long conversation's later answers, which would take too long to show."""
        each = (
            isinstance(self.encoder, ExchangeEncoder | Seq2SeqEncoder)
            and self.encoder.train_on == "assistant"
        )
        return costly_answers(self.selection.rows[index])[THINNED_ANSWERS:] if each else []

    def preview(self, index: int, max_length: int | None) -> list[list[tuple[str, str]]]:
        """A row's sequences as stretches marked "context", "trained", "stop" or "cut"."""
        assert self.encoder, "a preview needs the tokenizer"
        shown, row = [], self.selection.rows[index]
        if isinstance(self.encoder, LabelledTextEncoder):
            return self.encoder.preview(row, max_length)
        if later := self.answers_not_previewed(index):
            row = {**row, "messages": row["messages"][: later[0]]}
        for sequence in self.encoder(add_system_prompt([row], self.system_prompt)[0]):
            length = max_length or len(sequence["labels"])
            if self.selection.train.shape == "passages":
                return [[("context", row["text"])]]
            if self.selection.train.shape == "prompts":  # Never cut: a long one is left out whole.
                fits = not max_length or len(sequence["labels"]) + self.completion_length <= max_length
                shown.append(
                    [("context" if fits else "cut", self.encoder.tokenizer.decode(sequence["input_ids"]))]
                )
                continue
            if isinstance(self.encoder, ImageEncoder):
                length = len(self.encoder.cut(sequence, length)["labels"])
            pieces = cut_sequence(sequence, length, self.is_text)
            shown += [split_by_role(piece, self.encoder) for piece in pieces] or [[]]
            if not self.is_text and (rest := sequence["input_ids"][length if pieces else 0 :]):
                shown[-1].append(("cut", self.encoder.tokenizer.decode(rest)))
        if isinstance(self.encoder, ImageEncoder):
            return [[(role, self.encoder.abridge(text)) for role, text in each] for each in shown]
        return shown

    def preview_headings(self, index: int) -> list[str]:
        """A name for each sequence of the preview, where they need one."""
        return kind_of(self.selection.train).headings(self.selection.rows[index])


@without_collector()
def inspect_data(
    data: DataOptions,
    classify: ClassifyOptions,
    needs: DataNeeds,
    model: ModelOptions,
    model_id: str | None,
    encoder: TaskEncoder,
    progress: Progress | None = None,
    settle: Callable[[Selection], MediaEncoding | None] | None = None,
) -> DataFacts:
    """Reads files and asks the Hub. Each step is cached, so an edit repeats only the steps that it affects."""
    train = load_source(data, needs, progress=progress)
    evaluation = (
        load_source(data, needs, evaluation=True, progress=progress) if data.eval_source else train.test
    )
    answers, earlier = (
        classify.problem_type if train.shape == "classes" else data.answer_kind,
        read_earlier(data),
    )
    train = with_more_rows(train, data, answers, earlier)
    selection = select_rows(train, evaluation, _row_limit(data, train), data.seed, needs.evaluation_rows)
    selection = with_earlier(selection, data, earlier)
    if data.merge_labels:
        selection = with_labels_merged(selection, answers, classify.label_separator)
    selection = with_overlap_counted(selection)
    tokenizer = (
        _find_tokenizer(model_id, model) if model_id and selection.rows and encoder.reads_text else None
    )
    arguments = tuple(
        (name, value)
        for name, value in model.tokenizer_kwargs.items()
        if isinstance(value, str) and value and (name == "chat_template" or name.endswith("_token"))
    )
    media = settle(selection) if settle else None
    choices: list[Chosen] = list(media.choices) if media else []
    thinking = model.enable_thinking
    if thinking == "auto":
        thinking, reason = choose_thinking(train, _template_in_use(model, tokenizer, media))
        choices.append(("model.enable_thinking", thinking, reason))
    if evaluation and evaluation.is_own_test:
        choices.append(("data.eval_source", evaluation.name, "it has test files of its own"))
    encoding = Encoding(model.chat_template, arguments, thinking, data.train_on, data.system_prompt, media)
    report = _tokenize(selection, tokenizer, encoder, encoding)
    if selection.rows and encoder.reads_text and not tokenizer:
        message = (
            "Its tokenizer could not be fetched or read here, so lengths and the chat template are "
            "unchecked. The notebook checks them, and settles length and batch."
        )
        notice = Problem(
            "notice",
            "model.tokenizer" if model.tokenizer else "model.id",
            message,
            code="tokenizer_unavailable",
        )
        report = replace(report, problems=(*report.problems, notice))
    if data.eval_sheet and not data.eval_source:
        message = "It is not used until data.eval_source names the workbook, which may be the training file."
        report = replace(
            report,
            problems=(
                *report.problems,
                Problem("warning", "data.eval_sheet", message, code="eval_sheet_not_used"),
            ),
        )
    places = {
        "data.source": data.source,
        "data.eval_source": data.eval_source,
        "model.tokenizer": model.tokenizer,
    }
    named = [*places.items(), (EARLIER, data.earlier_run), *((MORE, place) for place in more_places(data))]
    paths = tuple((key, local_path(place).absolute()) for key, place in named if place)
    return replace(report, media=media, paths=paths, choices=tuple(choices))


def _template_in_use(
    model: ModelOptions, tokenizer: LightTokenizer | None, media: MediaEncoding | None
) -> str | None:
    """The model's chat template, or "" where ours replaces it. None where it could not be fetched."""
    if model.chat_template != "auto":
        return ""
    if named := (media and media.template) or model.tokenizer_kwargs.get("chat_template"):
        return str(named)
    return (tokenizer.chat_template or "") if tokenizer else None


def _find_tokenizer(model_id: str, model: ModelOptions) -> LightTokenizer | None:
    if model.tokenizer:
        return load_tokenizer(model_id, model.revision, model.tokenizer)
    try:
        adapter = str(unzipped_folder(model.adapter) or model.adapter)
    except RuntimeError:  # The adapter's own check says what is wrong with the zip.
        adapter = ""
    if adapter and (saved := load_tokenizer(model_id, model.revision, adapter)):
        return replace(saved, chat_template=without_defaults(saved.chat_template))
    return load_tokenizer(model_id, model.revision)


def _row_limit(data: DataOptions, train: Source) -> int | None:
    if isinstance(data.max_rows, int):
        return data.max_rows
    return HUB_ROWS if data.max_rows == "auto" and train.kind == "hub" else None


@remembered(8)
def _tokenize(
    selection: Selection, tokenizer: LightTokenizer | None, task_encoder: TaskEncoder, encoding: Encoding
) -> DataFacts:
    train, system_prompt, problems = selection.train, encoding.system_prompt, list(selection.problems)
    for source in filter(None, (train, selection.evaluation)):
        own_tokens = tokenizer.get_added_vocab() if tokenizer else None
        problems += check_control_tokens(source, own_tokens, encoding.chat_template)
    if not tokenizer:
        return DataFacts(selection, system_prompt, None, None, tuple(problems))
    problems += check_vocabulary(tokenizer, dict(encoding.tokenizer_arguments))
    tokenizer = tokenizer.with_arguments(dict(encoding.tokenizer_arguments))
    own_template = bool(tokenizer.chat_template) or encoding.chat_template == "none"
    try:
        encoder = task_encoder.make(tokenizer, encoding, train.shape)
    except ValueError as error:
        advice = "" if encoding.media else " Choose chatml."
        message = f"A plain question and answer will not render: {error}.{advice}"
        problems.append(Problem("error", "model.chat_template", message, code="template_does_not_render"))
        encoder = None
    if not encoder:
        return DataFacts(selection, system_prompt, None, None, tuple(problems))
    lengths = measure_rows(selection.rows, selection.numbers, encoder, system_prompt)
    if selection.evaluation and selection.evaluation.shape == train.shape:
        rows = selection.evaluation_rows
        lengths.evaluation = measure_rows(rows, range(len(rows)), encoder, system_prompt)
    problems += task_encoder.check(Encoded(train, encoder, lengths, own_template, system_prompt))
    return DataFacts(selection, system_prompt, encoder, lengths, tuple(problems))
