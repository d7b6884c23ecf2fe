"""What a task makes of the rows and the recipe, as far as the plan depends on it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..data.answers import AnswerFacts
from ..data.heads import HeadFacts
from .decision import Choice
from .memory.run_shape import ImageLoad


class Writing(NamedTuple):
    """What a model generates before training, to make the rows."""

    sentences: int
    prompt_tokens: int
    answer_tokens: int
    questions: int = 0  # For each sentence.
    limit: int | None = None  # The most sentences, where a sample is taken.


class Rollouts(NamedTuple):
    """The answers that a step generates, in order to train on them."""

    per_prompt: int
    length: int  # The most tokens of one answer.
    updates: int  # Steps taken on the same answers.
    by_vllm: bool
    vllm_share: float  # Of each GPU's memory.


class Step(NamedTuple):
    reference: bool = False  # Whether each batch also passes through the model as it started.
    rollouts: Rollouts | None = None
    least_batch: int = 1
    shuffled: bool = False  # Otherwise rows of like length are batched together.
    sample_batch: int = 8  # Held-out answers generated at once. The notebook takes fewer if memory runs out.

    @property
    def answer_length(self) -> int:
        """The part of max_length that a prompt must leave free."""
        return self.rollouts.length if self.rollouts else 0


@dataclass(frozen=True)
class Workload:
    lengths: list[int]  # Of a sample of the sequences.
    count: int
    split: bool  # A row over the max length is split into several, and not cut.
    final: bool  # False: the notebook measures the lengths again.
    step: Step = field(default_factory=Step)
    needs: Mapping[str, int] = field(default_factory=dict)  # How long to train; see steps_needed.
    # From the steps and the plan's rate_scale. None: the method's default suits any rows.
    learning_rate: Callable[[int, float], Choice] | None = None
    validates: bool = False  # Whether validation rows can decide how long to train.
    own_validation: bool = False  # Whether the task sets rows aside for choices of its own.
    cross_validates: bool = False  # Whether few rows can all be measured on, by training again.
    last_pass: bool = False  # Whether the rows that were held back can be learned at the end.
    rate_scale: float = 1  # The learning rate that it needs, against a decoder's of the same width.
    sharing: Mapping[str, int] = field(default_factory=dict)  # Where it was measured; see measure_sharing.
    may_share: bool = False  # Rows that were not measured are likely to share a prefix.
    answer_length: int = 0  # The most tokens that a row trains, where that is far fewer than it has.
    images: ImageLoad | None = None
    writing: Writing | None = None
    drafting: Writing | None = None  # Of labels, for the rows that have none.
    reviews: bool = False  # Whether the run lists the rows that a person should look at.
    reward_model_parameters: int = 0
    choices: tuple[tuple[str, int | str, str], ...] = ()  # Made with the tokens: each key, value and reason.
    extras: tuple[str, ...] = ()  # What its notebook installs, by the names in catalog/extras.json.

    # The plan only passes these on, to the task's checks, its template and the page.
    chats: bool = True  # Whether the model reads conversations through its chat template.
    has_turns: bool = False  # Some conversation is several sequences.
    answers: AnswerFacts | None = None  # Where the task learns to write the rows' answers.
    head: HeadFacts | None = None  # Where it learns them with a classification head.
    labels: Mapping[str, int] = field(default_factory=dict)  # The rows of each, commonest first.
    search_models: tuple[str, ...] = ()  # The embedder and the reranker that look passages up.
    answer_kind: str | None = None
    problem_type: str | None = None
