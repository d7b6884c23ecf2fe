"""The data: its figures, any row as the model sees it, the lengths, and how it reaches the notebook."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from markupsafe import Markup

from lora_kit.documents.pairs import PAIR_COLUMNS
from lora_kit.io.notes import some_names
from lora_kit.io.rows import add_system_prompt
from lora_kit.io.types import Message, Row
from lora_kit.media.store import with_names
from lora_kit.tokens.encoders import ANSWERS
from notebook_builder.data.left_out import as_ranges
from notebook_builder.data.records import Source, count_of
from notebook_builder.plan.plan import Plan
from notebook_builder.recipe.presets import SAMPLES

from .documents import documents_panel
from .elements import heading, note, shorten, table
from .labels import labels_panel
from .media import media_panel

FIRST_ROWS = 5
MAX_SHOWN = 20_000  # Characters of one stretch of a row.
MAX_RANGES = 20_000  # Of rows that are left out.
MAX_NAMES = 500  # Of files that are left out for one reason.
BINS = 40
KEY = Markup(
    '<p class="key"><span class="context">context</span> <span class="trained">trained</span> '
    '<span class="stop">stop token</span> <span class="cut">cut off</span></p>'
)


def facts_panel(plan: Plan, is_original: bool = False) -> Markup:
    """`is_original` says that the data is an upload of the user's own files, and not a notebook's rows."""
    selection = plan.data.selection
    train = selection.train
    facts = [
        f"config {train.config}" if train.config not in ("", "default") else "",
        f"split {train.split}" if train.split else "",
        count_of(selection.count, "passage" if train.passage_tokens else "row") if selection.count else "",
        f"{selection.held_out:,} for evaluation" if selection.held_out else "",
        f"{train.dropped:,} left out" if train.dropped else "",
        f"licence {train.licence}" if train.licence else "",
    ]
    shown = heading(train.name) + note(*facts)
    if dict(plan.data.paths).get("data.source") in SAMPLES.values():  # An upload may have a sample's name.
        shown += Markup(
            '<p class="quiet">A small model-written sample. '
            '<a href="page/samples/{0}" download>Download it</a> '
            "to see the shape, then upload your own rows.</p>"
        ).format(train.name)
    if train.columns:
        names = Markup(" ").join(Markup("<code>{}</code>").format(name[:60]) for name in train.columns[:40])
        shown += note("Columns: " + names)
    left_out = Markup().join(map(_left_out, filter(None, (train, selection.evaluation))))
    left_out += Markup().join(map(_files_left_out, filter(None, (train, selection.evaluation))))
    return shown + documents_panel(train, is_original) + left_out + labels_panel(plan)


def _left_out(source: Source) -> Markup:
    if not source.left_out:
        return Markup()
    items, room = [], MAX_RANGES
    for reason, numbers in source.left_out.items():
        ranges = as_ranges(numbers)
        if room > 0:
            items.append(Markup("<li>{}: {}</li>").format(reason, ", ".join(ranges[:room])))
        room -= len(ranges)
    if room < 0:
        items.append(Markup("<li>For the rest, run <code>lora-notebook data FILE --left-out</code>.</li>"))
    count = count_of(sum(map(len, source.left_out.values())), source.unit)
    return Markup(
        '<details class="quiet"><summary>{} of {} left out or skipped</summary><ul>{}</ul></details>'
    ).format(count, source.name, Markup().join(items))


def _files_left_out(source: Source) -> Markup:
    """Documents have a list of their own."""
    if not source.files_left_out or source.documents:
        return Markup()
    items = (
        Markup("<li>{}: {}</li>").format(reason, some_names(names, MAX_NAMES))
        for reason, names in source.files_left_out.items()
    )
    count = sum(map(len, source.files_left_out.values()))
    return Markup(
        '<details class="quiet"><summary>{} of {} used, {:,} not</summary><ul>{}</ul></details>'
    ).format(count_of(source.files_used, "file"), source.name, count, Markup().join(items))


def row_panel(plan: Plan, index: int | None) -> Markup:
    """`index` is None when the user asked for a row that is not in use."""
    data = plan.data
    if not data.selection.rows:
        why = (
            "once the problems are fixed" if plan.errors else "in the notebook: they cannot be read from here"
        )
        return Markup('<p class="empty">The rows will show {}.</p>').format(why)
    if index is None:
        return Markup('<p class="empty">No row in use starts there.</p>')
    shown, tokens = (
        media_panel(data.selection.rows[index], data.selection.train.media),
        _tokens_of_row(plan, index),
    )
    return Markup('<div class="with-media">{}<div>{}</div></div>').format(shown, tokens) if shown else tokens


def _tokens_of_row(plan: Plan, index: int) -> Markup:
    data = plan.data
    if not plan.task.encoder.reads_text:
        answer = _turns(data.selection.rows[index])[-1][1]
        return _sequence([("trained", answer)]) + note(plan.task.preview_note)
    if not data.encoder:
        [row] = add_system_prompt([data.selection.rows[index]], data.system_prompt)
        stretches = [("context", f"{role}: {text}\n") for role, text in _turns(row)]
        return _sequence(stretches) + note("Without the tokenizer and its template, this is only the text.")
    try:
        sequences = data.preview(index, plan.value("training.max_length"))
    except ValueError as error:
        return Markup('<p class="empty">This row is left out: {}.</p>').format(error)
    row, headings = data.selection.rows[index], data.preview_headings(index)
    if "chosen" in row and sequences[0][0] == sequences[1][0] and all(len(side) > 1 for side in sequences):
        sequences, headings = [sequences[0][:1], *(side[1:] for side in sequences)], ["Prompt", *headings]
    shown = Markup().join(map(_sequence, sequences[:8], chain(headings, repeat(""))))
    if data.completion_length:
        return shown + _for_rewards(row, sequences[0][0][0] == "cut")
    if "document" in row:
        shown = note(row["document"], row.get("section")) + shown
    if plan.workload.writing:
        return shown + note("The notebook writes questions about each sentence, and trains on those.")
    if len(sequences) > 8:
        shown += f"And {len(sequences) - 8:,} more sequences."
    if later := data.answers_not_previewed(index):
        shown += note(f"The conversation goes on for {len(later):,} more answers.")
    return shown + (KEY if plan.workload.chats else "") + note(plan.task.preview_note)


def _for_rewards(row: Row, too_long: bool) -> Markup:
    if too_long:
        return note("This prompt leaves no room for an answer, so it is left out.")
    given = [("context", f"{name}: {text}\n") for name, text in row.items() if name != "prompt"]
    shown = note("The model goes on from here, and its own answers are scored.")
    return shown + (_sequence(given, "Only the rewards see") if given else "")


def _sequence(stretches: list[tuple[str, str]], title: str = "") -> Markup:
    spans = (
        Markup('<span class="{}">{}</span>').format(r, shorten(text, MAX_SHOWN)) for r, text in stretches
    )
    above = Markup("<h4>{}</h4>").format(title) if title else Markup()
    return above + Markup('<pre class="tokens">{}</pre>').format(Markup().join(spans))


def _turns(row: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each message under its role, or an answer under the name of its column, and then the other columns."""
    turns: list[tuple[str, str]] = []
    for name, value in row.items():
        if name in ("messages", "prompt", *ANSWERS):
            turns += [(name if name in ANSWERS else turn["role"], _text_of(turn)) for turn in value]
        elif name not in ("tools", "section", *PAIR_COLUMNS):
            turns.append((name, ("bad", "good")[value] if isinstance(value, bool) else value))
    return turns


def _text_of(turn: Message) -> str:
    if "media" in turn:
        return with_names(turn["content"], {"messages": [turn]})
    return turn["content"] or str(turn.get("tool_calls", ""))


def _main_cells(row: Mapping[str, Any]) -> list[str]:
    """The last thing asked, and what answers it."""
    if "prompt" not in row:
        return [text for _, text in _turns(row)[-2:]]
    parts = (name for name in ("prompt", *ANSWERS, "label", "answer") if name in row)
    return [_turns({name: row[name]})[-1][1] for name in parts]


def lengths_panel(plan: Plan) -> Markup:
    selection = plan.data.selection
    return _histogram(plan) + _first_rows(selection.numbers, selection.rows, "First rows")


def _histogram(plan: Plan) -> Markup:
    lengths, limit = plan.data.lengths, plan.value("training.max_length")
    if not lengths or not lengths.sequences or plan.workload.writing:
        return Markup()
    room = plan.data.completion_length  # What a prompt must leave free for the generated answer.
    limit = max(1, limit - room)
    width, counts = lengths.histogram(BINS)
    end = max(width * BINS, limit)
    bars = Markup().join(
        Markup(
            '<i class="{}" style="width:{:.3f}%;height:{:.1f}%" title="{:,} to {:,} tokens: {:,}"></i>'
        ).format(
            "beyond" if at * width >= limit else "",
            100 * width / end,
            max(100 * count / max(counts), 3 if count else 0),
            at * width + 1,
            (at + 1) * width,
            count,
        )
        for at, count in enumerate(counts)
    )
    cuts = lengths.cuts(limit)
    if room:
        counted = f"which leaves {room:,} for the answer, {len(cuts.cut):,} are left out"
    elif plan.data.is_text:
        counted = f"{len(cuts.cut):,} are split into pieces"
    elif not cuts.nothing_left and all(sequence.last_stop < 0 for sequence in lengths.sequences):
        counted = f"{len(cuts.cut):,} are cut"
    else:
        counted = (
            f"{len(cuts.cut):,} are cut, {len(cuts.lose_stop):,} lose their stop token and "
            f"{len(cuts.nothing_left):,} have nothing left to train"
        )
    if lengths.thinned:
        counted += ". These are estimates: in a long conversation, a few answers stand for the others"
    sampled = "a sample of " if lengths.rows < (plan.data.selection.count or 0) else ""
    return Markup(
        '<h3>{title} in tokens</h3><div class="histogram" aria-hidden="true">{bars}'
        '<b class="{side}" style="left:{cut:.2f}%"><span>cut-off {limit:,}</span></b></div>'
        '<p class="axis" aria-hidden="true"><span>0</span><span>{end:,}</span></p>'
        '<p class="quiet">Of {sampled}{rows}, the longest has {longest:,} tokens. '
        "At {limit:,}, {counted}.</p>"
    ).format(
        title="Prompt lengths" if room else "Lengths",
        bars=bars,
        side="late" if 2 * limit > end else "",
        cut=100 * limit / end,
        limit=limit,
        end=end,
        sampled=sampled,
        rows=count_of(lengths.rows, "row"),
        longest=lengths.longest,
        counted=counted,
    )


def _first_rows(numbers: Sequence[int], rows: Sequence[Row], title: str = "") -> Markup:
    first = zip(numbers[:FIRST_ROWS], rows, strict=False)
    return table(
        ((number, *(shorten(text, 160) for text in _main_cells(row))) for number, row in first), title
    )


def evaluation_panel(plan: Plan) -> Markup:
    source = plan.data.selection.evaluation
    if not source:
        return Markup()
    facts = note(
        f"split {source.split}" if source.split else "",
        count_of(source.total, "row") if source.total else "",
        f"{source.dropped:,} left out" if source.dropped else "",
    )
    return heading(f"Evaluation data: {source.name}") + facts + _first_rows(source.numbers, source.rows)


def new_rows_panel(plan: Plan) -> Markup:
    """The rows that the trained model is to answer."""
    name, rows = plan.data.selection.new_rows_name, plan.data.selection.new_rows
    if not rows:
        return Markup()
    first = (row["note"] or _text_of(row["messages"][-1])[:300] for row in rows[:FIRST_ROWS])
    listed = Markup("<ol>{}</ol>").format(Markup().join(map(Markup("<li>{}</li>").format, first)))
    return heading(f"Rows to answer: {name}") + note(count_of(len(rows), "row")) + listed


def carrying_panel(plan: Plan, download: str) -> Markup:
    selection = plan.data.selection
    if plan.errors or not selection.packed:
        return Markup()
    size = selection.packed.size
    amount = f"{size / 1e6:,.1f} MB" if size > 1e6 else f"{max(1, round(size / 1e3))} kB"
    if selection.second_file and download != "bundle":
        return Markup(
            "<p>Your data ({}) is too large to travel inside the {}, so it is a second download.</p>"
        ).format(amount, download)
    return Markup("<p>The data ({}) travels inside the {}: whoever gets it gets the rows.</p>").format(
        amount, download
    )
