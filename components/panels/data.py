"""The data: its figures, any row as the model sees it, the lengths, and how it reaches the notebook."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from markupsafe import Markup

from lora_kit.documents.pairs import PAIR_COLUMNS
from lora_kit.media.store import with_names
from lora_kit.tokens.encoders import ANSWERS
from notebook_builder.data.left_out import as_ranges
from notebook_builder.data.records import Source, count_of
from notebook_builder.plan.plan import Plan
from notebook_builder.recipe.presets import SAMPLES

from .documents import documents_panel
from .labels import labels_panel
from .media import media_panel

FIRST_ROWS = 5
MAX_SHOWN = 20_000  # Characters of one stretch of a row.
MAX_RANGES = 20_000  # Of rows that are left out.
BINS = 40
KEY = Markup(
    '<p class="key"><span class="context">context</span> <span class="trained">trained</span> '
    '<span class="stop">stop token</span> <span class="cut">cut off</span></p>'
)


def facts_panel(plan: Plan) -> Markup:
    selection = plan.data.selection
    train = selection.train
    facts = [
        f"config {train.config}" if train.config not in ("", "default") else "",
        f"split {train.split}" if train.split else "",
        count_of(selection.count, "passage" if train.passage_tokens else "row") if selection.count else "",
        f"{selection.held_out:,} to measure on" if selection.held_out else "",
        f"{train.dropped:,} left out" if train.dropped else "",
        f"licence {train.licence}" if train.licence else "",
    ]
    shown = Markup('<h3>{}</h3><p class="quiet">{}</p>').format(train.name, " · ".join(filter(None, facts)))
    if dict(plan.data.paths).get("data.source") in SAMPLES.values():  # An upload may have a sample's name.
        shown += Markup(
            '<p class="quiet">A small model-written sample. '
            '<a href="page/samples/{0}" download>Download it</a> '
            "to see the shape, then upload your own rows.</p>"
        ).format(train.name)
    if train.columns:
        names = Markup(" ").join(Markup("<code>{}</code>").format(name[:60]) for name in train.columns[:40])
        shown += Markup('<p class="quiet">Columns: {}</p>').format(names)
    left_out = Markup().join(map(_left_out, filter(None, (train, selection.evaluation))))
    return shown + documents_panel(train) + left_out + labels_panel(plan)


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
    if not data.encoder:
        stretches = [("context", f"{role}: {text}\n") for role, text in _turns(data.selection.rows[index])]
        note = Markup('<p class="quiet">Without the tokenizer and its template, this is only the text.</p>')
        return _sequence(stretches) + note
    try:
        sequences = data.preview(index, plan.value("training.max_length"))
    except ValueError as error:
        return Markup('<p class="empty">This row is left out: {}.</p>').format(error)
    row, headings = data.selection.rows[index], data.preview_headings(index)
    if "chosen" in row and sequences[0][0] == sequences[1][0] and all(len(side) > 1 for side in sequences):
        sequences, headings = [sequences[0][:1], *(side[1:] for side in sequences)], ["Prompt", *headings]
    shown = Markup().join(map(_sequence, sequences[:8], chain(headings, repeat(""))))
    if data.selection.train.shape == "prompts":
        return shown + _for_rewards(row, sequences[0][0][0] == "cut")
    if data.selection.train.passage_tokens:
        shown = (
            Markup('<p class="quiet">{}</p>').format(
                " · ".join(filter(None, (row["document"], row["section"])))
            )
            + shown
        )
    if plan.workload.writing:
        return shown + Markup(
            '<p class="quiet">The notebook writes questions about each sentence, and trains on those.</p>'
        )
    if len(sequences) > 8:
        shown += f"And {len(sequences) - 8:,} more sequences."
    if later := data.answers_not_previewed(index):
        shown += Markup('<p class="quiet">The conversation goes on for {:,} more answers.</p>').format(
            len(later)
        )
    shown += KEY if plan.workload.chats else ""
    if plan.task.preview_note:
        shown += Markup('<p class="quiet">{}</p>').format(plan.task.preview_note)
    return shown


def _for_rewards(row: Mapping[str, Any], too_long: bool) -> Markup:
    if too_long:
        return Markup('<p class="quiet">This prompt leaves no room for an answer, so it is left out.</p>')
    given = [("context", f"{name}: {text}\n") for name, text in row.items() if name != "prompt"]
    shown = Markup('<p class="quiet">The model goes on from here, and its own answers are scored.</p>')
    return shown + (_sequence(given, "Only the rewards see") if given else "")


def _sequence(stretches: list[tuple[str, str]], heading: str = "") -> Markup:
    spans = (Markup('<span class="{}">{}</span>').format(r, _short(text, MAX_SHOWN)) for r, text in stretches)
    title = Markup("<h4>{}</h4>").format(heading) if heading else Markup()
    return title + Markup('<pre class="tokens">{}</pre>').format(Markup().join(spans))


def _turns(row: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each message under its role, or an answer under the name of its column, and then the other columns."""
    turns: list[tuple[str, str]] = []
    for name, value in row.items():
        if name in ("messages", "prompt", *ANSWERS):
            turns += [
                (
                    name if name in ANSWERS else turn["role"],
                    with_names(turn["content"], {"messages": [turn]})
                    if "media" in turn
                    else turn["content"] or str(turn.get("tool_calls", "")),
                )
                for turn in value
            ]
        elif name not in ("tools", "section", *PAIR_COLUMNS):
            turns.append((name, ("bad", "good")[value] if isinstance(value, bool) else value))
    return turns


def _main_cells(row: Mapping[str, Any]) -> list[str]:
    """The last thing asked, and what answers it."""
    if "prompt" not in row:
        return [text for _, text in _turns(row)[-2:]]
    parts = (name for name in ("prompt", *ANSWERS, "label", "answer") if name in row)
    return [_turns({name: row[name]})[-1][1] for name in parts]


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def lengths_panel(plan: Plan) -> Markup:
    return _histogram(plan) + _first_rows(plan)


def _histogram(plan: Plan) -> Markup:
    lengths, limit = plan.data.lengths, plan.value("training.max_length")
    if not lengths or not lengths.sequences or plan.workload.writing:
        return Markup()
    prompts = plan.data.selection.train.shape == "prompts"
    limit = max(1, limit - plan.data.completion_length)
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
    if prompts:
        counted = (
            f"which leaves {plan.data.completion_length:,} for the answer, {len(cuts.cut):,} are left out"
        )
    elif plan.data.selection.train.shape == "classes":
        counted = f"{len(cuts.cut):,} are cut"
    elif plan.data.is_text:
        counted = f"{len(cuts.cut):,} are split into pieces"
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
        title="Prompt lengths" if prompts else "Lengths",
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


def _first_rows(plan: Plan) -> Markup:
    selection = plan.data.selection
    table = rows_table(selection.numbers[:FIRST_ROWS], selection.rows)
    return table and Markup("<h3>First rows</h3>") + table


def rows_table(numbers: Sequence[int], rows: Sequence[Mapping[str, object]]) -> Markup:
    lines = Markup()
    for number, row in zip(numbers, rows, strict=False):
        cells = (Markup("<td>{}</td>").format(_short(text, 160)) for text in _main_cells(row))
        lines += Markup("<tr><th>{}</th>{}</tr>").format(number, Markup().join(cells))
    return lines and Markup("<table>{}</table>").format(lines)


def carrying_panel(plan: Plan, download: str) -> Markup:
    selection = plan.data.selection
    if plan.errors or not selection.packed:
        return Markup()
    size = len(selection.packed[0])
    amount = f"{size / 1e6:,.1f} MB" if size > 1e6 else f"{max(1, round(size / 1e3))} kB"
    if selection.second_file and download != "bundle":
        return Markup(
            "<p>Your data ({}) is too large to travel inside the {}, so it is a second download.</p>"
        ).format(amount, download)
    return Markup("<p>The data ({}) travels inside the {}: whoever gets it gets the rows.</p>").format(
        amount, download
    )
