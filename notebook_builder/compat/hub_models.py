"""What the released `catalog.hub_models` had besides."""

from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic

from cachetools import cached

from ..catalog.hub_models import Answer, answer_cache, hub_key


class Answers(Generic[Answer]):
    def __init__(self, is_good: Callable[[Answer], bool], limit: int = 256) -> None:
        remember = cached(answer_cache(is_good, limit), lambda question, _: hub_key(question), Lock())
        self._recall = remember(lambda _, ask: ask())

    def recall(self, question: Hashable, ask: Callable[[], Answer]) -> Answer:
        return self._recall(question, ask)
