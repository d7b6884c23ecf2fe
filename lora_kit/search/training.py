"""sentence-transformers' trainer and loss, fitted to an adapter and to passages that answer several queries."""

from collections.abc import Iterable, Mapping

import torch
from peft import PeftModel
from sentence_transformers import SentenceTransformer, SentenceTransformerTrainer
from sentence_transformers.sentence_transformer.losses import CachedMultipleNegativesRankingLoss
from sentence_transformers.util import cos_sim
from torch.nn.functional import one_hot
from transformers import Trainer

Features = Mapping[str, torch.Tensor]


class SearchLoss(CachedMultipleNegativesRankingLoss):
    """In-batch negatives with cached gradients. A passage that also answers the query is never its negative.

    A row's label holds the numbers of its query and its passages. `answers` pairs each query with its right ones.
    """

    def __init__(
        self, embedder: SentenceTransformer, answers: Iterable[tuple[int, int]], mini_batch_size: int
    ) -> None:
        super().__init__(embedder, mini_batch_size=mini_batch_size)
        self.answers = set(answers)

    def forward(self, columns: Iterable[Features], labels: torch.Tensor) -> torch.Tensor:
        shorter, self.places = zip(*map(distinct_by_length, columns, labels.T), strict=True)
        return super().forward(shorter, labels)

    def embed_minibatch(self, *given: object, **named: object) -> tuple[torch.Tensor, object]:
        """The trainer's autocast misses the layers after the pooling, and the backward pass's own embedding."""
        model = self.model[0].model
        dtype = model.config.dtype or torch.float32
        with torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32, cache_enabled=False):
            return super().embed_minibatch(*given, **named)

    def calculate_loss(
        self, reps: list[list[torch.Tensor]], labels: torch.Tensor, *, with_backward: bool = False
    ) -> torch.Tensor:
        queries, passages = labels[:, 0].tolist(), labels[:, 1:].T.flatten().tolist()
        hidden = torch.tensor([[(query, each) in self.answers for each in passages] for query in queries])
        # The loss compares one mini-batch of queries at a time.
        masks = iter(hidden.fill_diagonal_(False).to(labels.device).split(self.mini_batch_size))
        self.similarity_fct = lambda ours, theirs: cos_sim(ours, theirs).masked_fill(next(masks), -torch.inf)
        with torch.autocast(labels.device.type, enabled=False):  # 16 bits would blur close similarities.
            # A product, since indexing would add up a repeated text's gradients in a random order.
            both = zip(self.places, reps, strict=True)
            rows = [[one_hot(own).float() @ torch.cat(column).float()] for own, column in both]
            loss = super().calculate_loss(rows, labels)
            if with_backward:
                loss.backward()
        return loss


def distinct_by_length(column: Features, numbers: torch.Tensor) -> tuple[Features, torch.Tensor]:
    """Each text once, sorted so that a mini-batch has little padding, and where each row's text now stands."""
    keys = torch.column_stack([column["attention_mask"].sum(1), numbers, column["input_ids"]])
    distinct, places = keys.unique(dim=0, return_inverse=True)
    kept = list(map(places.tolist().index, range(len(distinct))))
    return {name: each[kept] if torch.is_tensor(each) else each for name, each in column.items()}, places


class AdapterTrainer(SentenceTransformerTrainer):
    """A SentenceTransformerTrainer whose checkpoints hold only the adapter, so that resuming loads no second model."""

    _save, _load_from_checkpoint = Trainer._save, Trainer._load_from_checkpoint

    def __init__(self, embedder: SentenceTransformer, **arguments: object) -> None:
        super().__init__(embedder, **arguments)
        self.model = self.model_wrapped = self.callback_handler.model = embedder[0].model
        self.mini_batch_size = self.loss.mini_batch_size

    def compute_loss(
        self, model: PeftModel, inputs: Mapping[str, object], *others: object, **named: object
    ) -> torch.Tensor:
        # Running out of memory splits the step, which saves some only if the mini-batch shrinks too.
        self.loss.mini_batch_size = max(1, self.mini_batch_size // self.args.gradient_accumulation_steps)
        return super().compute_loss(model, inputs, *others, **named)

    def override_model_in_loss(self, loss: SearchLoss, model: PeftModel) -> SearchLoss:
        return loss  # It needs the embedder, which holds this model.

    def add_model_card_callback(self, default_args_dict: Mapping[str, object]) -> None:
        """That card would quote the rows."""
