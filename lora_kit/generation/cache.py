"""A key-value cache that is written in place, and into which a shared prefix is computed only once."""

from collections.abc import Sequence

import torch
from transformers import Cache, DynamicCache, PreTrainedModel
from transformers.cache_utils import DummyLayer, DynamicLayer, DynamicSlidingWindowLayer

from ..tokens.sharing import common_length

PASS_TOKENS = 1024  # Of prompts at once: enough to keep a GPU busy, and few enough to need little padding.
PASS_CONTEXT = 8192  # The same with the prefix that they attend to, which attention may copy.


class Slots(DynamicLayer):
    """A layer's keys and values as the used corner of two buffers. transformers' own copies them for each token."""

    def __init__(self, buffers: Sequence[torch.Tensor], rows: int, length: int) -> None:
        super().__init__()
        self.buffers, self.device, self.is_initialized = buffers, buffers[0].device, True
        self.use(rows, length)

    def use(self, rows: int, length: int) -> None:
        self.keys, self.values = (buffer[:rows, :, :length] for buffer in self.buffers)

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: object, **__: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.get_seq_length()
        self.use(len(keys), start + keys.shape[2])
        self.keys[:, :, start:], self.values[:, :, start:] = keys, values
        return self.keys, self.values


class SlotCache(Cache):
    layers: list[Slots]

    def reorder_cache(self, parents: torch.Tensor) -> None:
        """Copies only the rows that change places."""
        targets = (parents != torch.arange(len(parents), device=parents.device)).nonzero()[:, 0]
        sources = parents[targets]
        for layer in self.layers:
            length = layer.get_seq_length()
            for buffer in layer.buffers if len(targets) else ():
                buffer[targets.to(buffer.device), :, :length] = buffer[sources.to(buffer.device), :, :length]
            layer.use(len(parents), length)


def suits_slots(model: PreTrainedModel, length: int) -> bool:
    """Whether all that the model keeps of a token is keys and values, which depend on nothing after it."""
    config = model.config
    # Phi computes its cache anew, with other frequencies, once a row outgrows this.
    if config.is_encoder_decoder or length > getattr(config, "original_max_position_embeddings", length):
        return False
    kinds = {type(layer) for layer in DynamicCache(config=config).layers}
    return kinds <= {DynamicLayer, DynamicSlidingWindowLayer, DummyLayer}


def read_states(model: PreTrainedModel, ids: list[int]) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Each layer's keys and values."""
    cache = DynamicCache()
    model(input_ids=torch.tensor([ids], device=model.device), cache=cache, use_cache=True, logits_to_keep=1)
    return [(layer.keys[0], layer.values[0]) for layer in cache.layers]


class Prefix:
    """The keys and values of one prompt. Every other takes those of the tokens that it opens with too."""

    def __init__(self, model: PreTrainedModel, prompts: Sequence[list[int]]) -> None:
        # In sorted order, the middle one has any opening that most of them have.
        middle = sorted(prompts)[len(prompts) // 2]
        self.ids = middle[: max([1, *(count_shared(middle, each) for each in prompts if each != middle)])]
        self.states = read_states(model, self.ids)
        self.token_bytes = sum(each.nbytes for pair in self.states for each in pair) // len(self.ids)

    def prefill(
        self, model: PreTrainedModel, prompts: list[list[int]], rows: int, cap: int
    ) -> tuple[torch.Tensor, SlotCache]:
        """The prompts' next logits, and their cache, padded on the left, with room for `rows` answers."""
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(each)) + each for each in prompts], device=model.device)
        positions = torch.tensor([range(len(each) - width, len(each)) for each in prompts], device=ids.device)
        mask, positions = (positions >= 0).long(), positions.clamp(min=0)
        shared = positions.clamp(max=len(self.ids) - 1)  # The passes below overwrite what is not shared.
        buffers = [[spread(each, shared, rows, width + cap) for each in pair] for pair in self.states]
        logits = []
        for part, own in self.passes(prompts):
            first = width - max(map(len, prompts[part]))
            layers = [
                Slots([each[part, :, first:] for each in pair], len(prompts[part]), width - own - first)
                for pair in buffers
            ]
            output = model(
                input_ids=ids[part, -own:],
                position_ids=positions[part, -own:],
                attention_mask=mask[part, first:],
                cache=SlotCache(layers),
                use_cache=True,
                logits_to_keep=1,
            )
            logits.append(output.logits[:, -1])
        return torch.cat(logits), SlotCache([Slots(pair, len(prompts), width) for pair in buffers])

    def passes(self, prompts: list[list[int]]) -> list[tuple[slice, int]]:
        """Neighbouring prompts to read together, with how many of their last tokens are not in the cache yet."""
        parts, start, own = [], 0, 0
        for at, prompt in enumerate(prompts):
            unshared, count = len(prompt) - count_shared(self.ids, prompt), at + 1 - start
            is_full = count * max(own, unshared) > PASS_TOKENS or count * len(prompt) > PASS_CONTEXT
            if own and is_full:
                parts.append((slice(start, at), own))
                start, own = at, 0
            own = max(own, unshared)
        return [*parts, (slice(start, len(prompts)), own)]


def count_shared(ids: list[int], prompt: list[int]) -> int:
    """The tokens that both open with. Never the prompt's last, whose logits are needed."""
    return common_length([ids, prompt[:-1]])


def spread(states: torch.Tensor, positions: torch.Tensor, rows: int, length: int) -> torch.Tensor:
    """A buffer whose first rows open with the states at these positions."""
    heads, _, size = states.shape
    buffer = states.new_empty(rows, heads, length, size)
    buffer[: len(positions), :, : positions.shape[1]] = states[:, positions.to(states.device)].transpose(0, 1)
    return buffer
