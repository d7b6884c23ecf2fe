"""What a model is made of: its modules and their sizes, under the names that transformers gives them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

Kind = Literal["linear", "norm", "embedding", "head", "experts", "router", "other"]
MAX_LAYERS = 1024


def checked_depth(layers: int) -> int:
    """A stranger's config must not make a reader build millions of layers."""
    if layers not in range(1, MAX_LAYERS + 1):
        raise ValueError("the config does not give the number of layers")
    return layers


class Module(NamedTuple):
    path: str
    kind: Kind
    inputs: int  # for an embedding, its rows; for a norm, how many times a token passes through it
    outputs: int
    bias: bool = False
    reads: str = ""  # linear layers that name the same tensor here share their input
    copies: int = 1  # experts, which are stacked in one tensor
    borrowed: bool = False  # its weights are another module's
    quantizable: bool = True  # False for a linear layer that transformers never quantizes

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def weights(self) -> int:
        return self.outputs if self.kind == "norm" else self.copies * self.inputs * self.outputs

    @property
    def biases(self) -> int:
        return self.copies * self.outputs * self.bias

    @property
    def parameters(self) -> int:
        return self.weights + self.biases


class Layer(NamedTuple):
    modules: tuple[Module, ...]
    mixer: Literal["attention", "convolution", "delta_rule"]
    heads: int
    kv_heads: int
    head_dim: int
    window: int | None  # how far back a sliding layer looks
    mlp_width: int  # of the dense MLP; 0 where there are only experts
    active_experts: int = 0
    expert_width: int = 0
    shares_kv: bool = False  # takes an earlier layer's keys and values


class TowerShape(NamedTuple):
    """The layers of a vision tower."""

    width: int
    inner: int
    depth: int
    heads: int
    per_token: int  # the patches that make one token of the language model
    patch_pixels: int
    taps: int = 1  # the layers whose outputs go to a projector
    kind: Literal["siglip", "gemma4", "qwen2_5", "qwen3"] = "siglip"


class Patches(NamedTuple):
    """How an image encoder cuts up an image."""

    side: int
    fixed_resolution: int | None  # where it takes images of one size only


# Compared by identity, since the planner uses it as a cache key many times for each edit.
@dataclass(frozen=True, eq=False)
class Architecture:
    model_type: str
    modelled: bool  # False: a Llama of the same dimensions stands in, so names and counts are guesses
    hidden_size: int
    vocab_size: int
    tied: bool
    prefix: str  # the path of the language model
    layers: tuple[Layer, ...]
    outer: tuple[Module, ...]  # embeddings, last norm and head, by full path
    towers: tuple[Module, ...] = ()  # vision and audio parts that are loaded with it
    per_layer_input: int = 0  # the width of Gemma 4's extra embedding for each layer
    encoder_depth: int = 0  # how many of `layers`, from the first, are an encoder's
    stack: str = ""  # the path of the layers, in a model that is only an encoder; or of both stacks, with {}
    outputs: int = 1  # of a head that scores or classifies
    patches: Patches | None = None  # of a model that is only an image encoder
    # Where it is trained on images:
    tower: TowerShape | None = None
    adapted_part: Literal["language", "projector", "tower"] = "language"
    adapted_towers: frozenset[str] = frozenset()  # the paths in `towers` that are adapted, or trained whole

    @cached_property
    def stacks(self) -> dict[str, tuple[Layer, ...]]:
        """The layers, by the path of the list that holds them."""
        if not self.encoder_depth:
            return {self.stack or f"{self.prefix}.layers": self.layers}
        split, path = self.encoder_depth, self.stack or "{}.block"
        return {path.format("encoder"): self.layers[:split], path.format("decoder"): self.layers[split:]}

    @cached_property
    def layer_paths(self) -> tuple[str, ...]:
        return tuple(f"{path}.{n}" for path, layers in self.stacks.items() for n in range(len(layers)))

    @cached_property
    def scorer(self) -> "Architecture":
        """As AutoModelForSequenceClassification loads it: scores take the place of the head."""
        if self.stack:  # An encoder is described with that head already.
            return replace(self, outer=(*self.outer[:-1], self.outer[-1]._replace(outputs=self.outputs)))
        body = (module for module in self.outer if module.kind != "head")
        return replace(
            self, tied=False, outer=(*body, Module("score", "head", self.hidden_size, self.outputs))
        )

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """The language model's modules, by full path."""
        for path, layer in zip(self.layer_paths, self.layers, strict=True):
            for module in layer.modules:
                yield f"{path}.{module.path}", module
        for module in self.outer:
            yield module.path, module

    @cached_property
    def stored_modules(self) -> tuple[Module, ...]:
        """All that holds weights of its own, which a tied head does not."""
        own = (m for _, m in self.named_modules() if not (m.borrowed or (self.tied and m.kind == "head")))
        return (*own, *self.towers)

    @cached_property
    def parameters(self) -> int:
        return sum(module.parameters for module in self.stored_modules)

    @cached_property
    def linear_weights(self) -> int:
        """What bitsandbytes quantizes: not the embeddings, the head, stacked experts or T5's `wo`."""
        return sum(m.weights for m in self.stored_modules if m.kind == "linear" and m.quantizable)

    @cached_property
    def smallest_window(self) -> float:
        return min((layer.window for layer in self.layers if layer.window), default=float("inf"))

    @cached_property
    def layer_parameters(self) -> int:
        return sum(module.parameters for layer in self.layers for module in layer.modules)

    @cached_property
    def active_weights(self) -> int:
        """The weights that each token is multiplied by, the head aside."""
        return sum(
            module.inputs * module.outputs * (layer.active_experts if module.kind == "experts" else 1)
            for layer in self.layers
            for module in layer.modules
            if module.kind in ("linear", "experts")
        )
