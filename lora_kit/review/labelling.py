"""Giving the unlabelled rows a label to train on, and choosing those that a person should label."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import torch

from ..evaluate.text_probe import load_embedder
from ..io.answer_kinds import last_answer, question_of
from ..io.label_names import is_unlabelled, name_rows, spelt_as, with_label
from ..io.types import Row
from ..kinds.dataset import Dataset
from ..kinds.holding_out import MIN_VERDICT_ROWS, shuffled, stable_key
from ..runtime.preflight import Environment
from ..tokens.classifying import texts_to_classify
from ..train.heads import find_pooling
from .amounts import MAX_CHECKED, MAX_DRAFTED, MAX_POOL, labels_wanted
from .propagation import UNKNOWN, centred, choose_varied, spread_labels
from .sheet import ToReview

# For a model that was not trained to embed texts, and so finds no likeness between a text and a name.
OTHER_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FOLDS = 5
VARIED = "It has no label, and would teach most: it stands for many rows that the model is unsure of."
RANDOM = "It has no label, and was drawn at random. The next verdict is measured on such rows."
Draft = Callable[[Sequence[Row], Mapping[str, str]], list[Row]]  # Gives the rows with a label, or none.


class Labelling(NamedTuple):
    rows: list[Row]  # To train on. Those that no person labelled have `labelled_by`.
    to_review: list[ToReview]


def label_rows(
    env: Environment,
    dataset: Dataset,
    train_rows: list[Row],
    eval_rows: list[Row],
    labels: Mapping[str, str],
    seed: int,
    draft: Draft | None = None,
) -> Labelling:
    """Add to `train_rows` the dataset's unlabelled rows, with a label by their likeness to the labels' names.

    `labels` maps each name to its description. The labels of `train_rows` guide it too. Labels from `draft` are
    taken instead, unless they get fewer of those right.
    """
    given = [row for row in train_rows if "labelled_by" not in row]
    counts = Counter(map(last_answer, given))
    labels = spelt_as(labels, [*map(last_answer, eval_rows), *counts])
    if len(labels) < 2:
        raise RuntimeError("A classifier needs two labels or more. Add them to LABELS.")
    taken = set(map(stable_key, [*given, *eval_rows]))
    distinct = {stable_key(row): row for row in dataset.rows if is_unlabelled(row)}
    pool = shuffled([row for key, row in distinct.items() if key not in taken], seed)[:MAX_POOL]
    names = name_rows(labels, pairs=len(texts_to_classify(dataset.rows[0])) == 2)
    wanted = labels_wanted({label: counts[label] for label in labels})
    rows = [*given, *(row for row in names if wanted[last_answer(row)])]
    if not pool:
        return Labelling(rows, [])

    guides, numbers = given[:MAX_POOL], {label: at for at, label in enumerate(labels)}
    known = torch.tensor([UNKNOWN] * len(pool) + [numbers[last_answer(row)] for row in guides])
    own = bool(find_pooling(env.model_id, env.revision))
    embedder = env.model_id if own else OTHER_EMBEDDER
    env.wait_for_download()
    embed = load_embedder(embedder, env.device, env.revision if own else None)
    texts, anchors = centred(*(embed(list(map(question_of, part))) for part in ([*pool, *guides], names)))
    del embed  # A drafter needs the room.
    probabilities = spread_labels(texts, anchors, known)
    sureness, likeliest = probabilities[: len(pool)].max(1)
    by_names = [list(labels)[at] for at in likeliest]
    labelled = [with_label(pool[at], by_names[at], embedder) for at in sureness.argsort(descending=True)]
    drafted: list[Row] = []
    if draft:
        checked = slice(len(pool), len(pool) + MAX_CHECKED)
        to_beat = count_right_out_of_fold(texts, anchors, known, checked)
        drafted = better_drafts(draft, pool[:MAX_DRAFTED], guides[:MAX_CHECKED], labels, to_beat)
    rows += drafted or first_of_each(labelled, wanted)
    print(
        f"{len(given):,} training rows have a person's label, and {len(rows) - len(given):,} are model-labelled."
    )
    suggested = dict(zip(map(stable_key, pool), by_names, strict=True))
    suggested |= {stable_key(row): last_answer(row) for row in drafted}
    chosen = choose_to_label(texts, probabilities, known, len(pool))
    to_review = [
        ToReview(pool[at], suggested[stable_key(pool[at])], RANDOM if drawn else VARIED, drawn)
        for at, drawn in chosen
    ]
    return Labelling(shuffled(rows, seed), to_review)


def first_of_each(rows: list[Row], wanted: Mapping[str, int]) -> list[Row]:
    """So many rows of each label as are wanted."""
    seen, kept = Counter[str](), []
    for row in rows:
        seen[label := last_answer(row)] += 1
        if seen[label] <= wanted[label]:
            kept.append(row)
    return kept


def choose_to_label(
    texts: torch.Tensor, probabilities: torch.Tensor, known: torch.Tensor, unlabelled: int
) -> list[tuple[int, bool]]:
    """The places of two varied rows for each that is drawn at random, and whether it was. The rows are shuffled."""
    drawn = min(MIN_VERDICT_ROWS, unlabelled // 3)
    free = (known == UNKNOWN) & (torch.arange(len(known)) >= drawn)
    varied = choose_varied(texts, probabilities, known, free, 2 * MIN_VERDICT_ROWS)
    turns = zip_longest(varied[::2], varied[1::2], range(drawn))
    return [(at, at < drawn) for turn in turns for at in turn if at is not None]


def count_right_out_of_fold(
    texts: torch.Tensor, names: torch.Tensor, known: torch.Tensor, checked: slice
) -> int:
    places, right = torch.arange(len(known))[checked], 0
    for hidden in (places[fold::FOLDS] for fold in range(min(FOLDS, len(places)))):
        guessed = spread_labels(texts, names, known.index_fill(0, hidden, UNKNOWN)).argmax(1)
        right += int((guessed[hidden] == known[hidden]).sum())
    return right


def better_drafts(
    draft: Draft, pool: list[Row], checked: list[Row], labels: Mapping[str, str], to_beat: int
) -> list[Row]:
    """The pool's drafted rows. None if the drafts get fewer than `to_beat` of the `checked` rows right."""
    if checked:
        pairs = zip(checked, draft(checked, labels), strict=True)
        right = sum(last_answer(row) == last_answer(drafted) for row, drafted in pairs)
        print(
            f"Of {len(checked):,} rows with a person's label, drafts get {right:,} right, and names {to_beat:,}."
        )
        if right < to_beat:
            print("⚠️ So the drafts are not used.")
            return []
    else:
        print("⚠️ No row has a person's label, so the drafts could not be checked.")
    return [row for row in draft(pool, labels) if not is_unlabelled(row)]
