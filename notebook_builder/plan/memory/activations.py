"""The tensors that one decoder layer keeps for the backward pass, and those that it needs for a moment.

Each term is a tensor that the pinned transformers, PEFT or bitsandbytes creates.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ...catalog.architecture import Architecture, Layer, Module
from .run_shape import RunShape

FP32 = 4
DELTA_RULE_CHUNK = 64


class Cost(NamedTuple):
    """Bytes: some once, some for each token, and some for each pair of tokens in a sequence."""

    fixed: float = 0
    per_token: float = 0
    per_pair: float = 0

    def at(self, tokens: int, length: int) -> float:
        return self.fixed + tokens * (self.per_token + length * self.per_pair)


def total(*costs: Cost, times: float = 1) -> Cost:
    return Cost(*(times * sum(column) for column in zip(*costs, strict=True)))


@dataclass(frozen=True)
class LayerCost:
    kept: Cost  # from the layer's forward pass until its backward pass
    attention: Cost  # the part of `kept` that belongs to attention
    pinned: Cost  # the part of `kept` that checkpointing does not free
    training_moments: tuple[Cost, ...]  # all that the layer holds at each moment that may be its worst
    inference_moments: tuple[Cost, ...]


@dataclass(frozen=True)
class LayerRun:
    """One layer under one run's settings. Batch size and length play no part."""

    model: Architecture
    layer: Layer
    ranks: Mapping[Module, int]
    run: RunShape
    masked: bool  # whether sdpa is given a mask
    stream_bytes: int  # of the values that pass between layers

    def cost(self) -> LayerCost:
        item, hidden = self.run.item_bytes, self.model.hidden_size
        attention = self._attention()
        mixer = total(attention, self._recurrence(), self._adapters("mixer input", "mixer output"))
        normed = self._normed_bytes
        norms = sum(normed * m.inputs * m.outputs for m in self.layer.modules if m.kind == "norm")
        # Half of the norms of the hidden state come after the mixer.
        later_norms = sum(
            normed * hidden / 2 for m in self.layer.modules if m.kind == "norm" and "." not in m.path
        )
        pinned = Cost(per_token=self._inputs_held_by_8bit())
        mixer = total(mixer, pinned, Cost(per_token=norms - later_norms))
        kept = total(
            mixer,
            Cost(per_token=later_norms + 3 * self.layer.mlp_width * self._result_bytes),
            Cost(per_token=3 * self.model.per_layer_input * item),
            self._experts(),
            self._adapters("mlp input", "mlp output", "stream", "per layer"),
        )
        gradient = Cost(per_token=2 * hidden * self.stream_bytes)
        training = [total(kept, gradient, moment) for moment in self._mlp_backward()]
        training += [total(mixer, gradient, moment) for moment in self._mixer_backward()]
        training += [total(kept, moment) for moment in self._dora_moments()]
        inference = [total(Cost(per_token=3 * hidden * item), moment) for moment in self._inference()]
        return LayerCost(kept, attention, pinned, tuple(training), tuple(inference))

    @property
    def _linears(self) -> list[Module]:
        return [module for module in self.layer.modules if module.kind == "linear"]

    @property
    def _query(self) -> int:
        return self.layer.heads * self.layer.head_dim

    @property
    def _normed_bytes(self) -> int:
        """A plain norm keeps a copy of its input in fp32, and a fused one the input itself."""
        return self.stream_bytes if "fused_norm" in self.run.speedups else FP32

    @property
    def _by_row(self) -> bool:
        return "row_attention" in self.run.speedups

    @property
    def _casts_inputs(self) -> bool:
        """PEFT casts an unquantized layer's input to its fp32 adapter's type, and autocast casts it back."""
        lean = "lean_adapter" in self.run.speedups
        return self.run.quantization == "none" and self.run.item_bytes < FP32 and not lean

    @property
    def _result_bytes(self) -> int:
        """A quantized layer answers in the type of its input; autocast keeps any other in half precision."""
        return self.run.item_bytes if self.run.quantization == "none" else self.stream_bytes

    def _adapted(self, *reads: str) -> list[Module]:
        return [module for module in self._linears if module in self.ranks and module.reads in reads]

    def _adapters(self, *reads: str) -> Cost:
        item, lora, adapted = self.run.item_bytes, self.run.lora, self._adapted(*reads)
        if lora.lora_dropout or self._casts_inputs or self.stream_bytes > item:
            inputs = sum(module.inputs for module in adapted) * (item + bool(lora.lora_dropout))
        else:  # one tensor serves all that read it, and a fused kernel keeps its own output anyway
            shared = {module.reads: module.inputs for module in adapted}
            if self.layer.mixer == "attention" and self.run.attention != "eager" and not self._by_row:
                shared.pop("mixer output", None)
            inputs = 0 if self.run.quantization == "8bit" else sum(shared.values()) * item
        per_token = inputs + sum(self.ranks[module] for module in adapted) * item
        fixed = 0
        if self.run.adapter_bytes > item:  # autocast's copies
            fixed += sum(self.ranks[module] * (module.inputs + module.outputs) for module in adapted) * item
        if lora.use_dora:
            per_token += sum(module.outputs for module in adapted) * (item + self._result_bytes)
            if lora.lora_dropout:  # the base layer is run again on the dropped input
                fixed += sum(module.weights for module in adapted) * item
        return Cost(fixed, per_token)

    def _inputs_held_by_8bit(self) -> int:
        """LLM.int8() holds its input outside autograd's saved tensors, where checkpointing cannot free it."""
        if self.run.quantization != "8bit":
            return 0
        return sum({module.reads: module.inputs for module in self._linears}.values()) * self.stream_bytes

    def _attention(self) -> Cost:
        layer, item, query = self.layer, self.run.item_bytes, self._query
        if layer.mixer != "attention":
            return Cost()
        key = layer.kv_heads * layer.head_dim
        if self.run.attention == "eager":
            weights = FP32 + (item if item < FP32 else 0)  # the softmax, and its copy in half precision
            if self.model.model_type == "gpt_oss":  # whose softmax stays in half precision
                weights = item
            capped = item if self.model.model_type == "gemma2" else 0
            return Cost(0, 3 * query * item, layer.heads * (weights + capped))
        flash = self.run.attention == "flash_attention_2"
        masked = self.masked and not self._by_row
        grouped = flash or (self.run.dtype == "bfloat16" and not masked) or layer.kv_heads == 1
        values = 2 * query + 2 * (key if grouped else query)
        if self.model.model_type == "phi3" and (grouped or key == query):
            values += query + key  # the values are a view that keeps all of qkv_proj's output
        if self.model.model_type.startswith("qwen3_5"):
            values += 2 * query  # the output gate
        normed_values = (
            FP32 * key if self.model.model_type.startswith("gemma4") and not layer.shares_kv else 0
        )
        # sdpa turns the mask into numbers again in every layer. A tree's mask is numbers already.
        converted = masked and not flash and "shared_prefixes" not in self.run.speedups
        return Cost(0, values * item + normed_values + FP32 * layer.heads, item * converted)

    def _recurrence(self) -> Cost:
        layer, item, width = self.layer, self.run.item_bytes, self._query
        if layer.mixer == "convolution":
            return Cost(per_token=5 * width * item)
        if layer.mixer == "delta_rule":  # transformers' plain PyTorch version, which Colab runs
            mixed = width + 2 * layer.kv_heads * layer.head_dim
            states = width * layer.head_dim / DELTA_RULE_CHUNK
            chunks = layer.heads * DELTA_RULE_CHUNK
            return Cost(per_token=2 * mixed * item + FP32 * (17 * width + states + 5 * chunks))
        return Cost()

    @property
    def _stacks(self) -> list[Module]:
        return [module for module in self.layer.modules if module.kind == "experts"]

    @property
    def _experts_get_gradients(self) -> bool:
        """Without bf16 kernels, their gradient is computed even when they are frozen."""
        return self.run.dtype != "bfloat16" or any(stack in self.ranks for stack in self._stacks)

    def _experts(self) -> Cost:
        layer, hidden = self.layer, self.model.hidden_size
        # PEFT adds the adapter to a copy of all the experts' weights.
        copies = sum(
            stack.weights + stack.copies * self.ranks[stack] * (stack.inputs + stack.outputs)
            for stack in self._stacks
            if stack in self.ranks
        )
        values = (6 if self.model.model_type == "gpt_oss" else 3) * layer.expert_width + 2 * hidden
        values += (layer.expert_width + hidden) * self._experts_get_gradients
        return total(Cost(copies, layer.active_experts * values), times=self.run.item_bytes)

    def _unpacked(self, *reads: str) -> float:
        """The buffer that the largest quantized weight is unpacked into."""
        if self.run.quantization == "none":
            return 0
        largest = max((module.weights for module in self._linears if module.reads in reads), default=0)
        return largest * self.run.item_bytes

    def _mlp_backward(self) -> list[Cost]:
        layer, item = self.layer, self.run.item_bytes
        if layer.active_experts:
            moments = [Cost(0, 2 * layer.active_experts * self.model.hidden_size * item)]
            if self._experts_get_gradients:
                up, down = self._stacks
                freed = layer.active_experts * (2 * layer.expert_width + self.model.hidden_size)
                moments.append(Cost(down.weights * item))
                moments.append(Cost((up.weights - down.weights * (down in self.ranks)) * item, -freed * item))
            return moments
        width = layer.mlp_width
        if not self._adapted("mlp output"):
            per_token = 3 * width * item
        elif self._casts_inputs:
            per_token = width * (FP32 + item)
        else:
            per_token = 2 * width * self._result_bytes
        return [Cost(self._unpacked("mlp output"), per_token - width * item), Cost(0, per_token)]

    def _mixer_backward(self) -> list[Cost]:
        layer, item = self.layer, self.run.item_bytes
        if layer.mixer == "delta_rule":
            return [Cost(per_token=4 * FP32 * self._query)]
        if layer.mixer == "attention" and self.run.attention == "eager":  # gradients before and after softmax
            extra = 2 * item if self.model.model_type == "gpt_oss" else 2 * FP32 - item * (item < FP32)
            return [Cost(0, self._query * item, layer.heads * extra)]
        return [Cost(self._unpacked("mixer input"), self._query * (4 * item + FP32))]

    def _dora_moments(self) -> list[Cost]:
        """DoRA builds each adapted weight in full, from an identity matrix, and scales results in fp32."""
        item, adapter = self.run.item_bytes, self.run.adapter_bytes
        adapted = [module for module in self._linears if module in self.ranks]
        if not (self.run.lora.use_dora and adapted):
            return []
        widest = max(adapted, key=lambda module: (module.weights, module.inputs))
        identity = widest.inputs**2 * (adapter + item * (adapter > item)) + widest.weights * item
        cast_input = widest.inputs * (FP32 if self._casts_inputs else 0)
        scaled = widest.inputs * item + cast_input + 5 * widest.outputs * FP32
        return [Cost(identity, cast_input), Cost(widest.inputs**2 * item + 3 * widest.weights * FP32, scaled)]

    def _inference(self) -> list[Cost]:
        layer, item, result = self.layer, self.run.item_bytes, self._result_bytes
        fused = max((m.outputs for m in self._linears if m.reads == "mlp input"), default=0)
        # The base layer's result, the adapter's and their sum; beside them the gate, unless it is fused in.
        mlp = 3 * fused + layer.mlp_width * (fused == layer.mlp_width)
        mlp = mlp if self._adapted("mlp input") else 3 * layer.mlp_width
        steps = 7 if self.model.model_type == "gpt_oss" else 3
        experts = layer.active_experts * (steps * layer.expert_width + 3 * self.model.hidden_size)
        moments = [
            Cost(self._experts().fixed, (mlp + experts) * result),
            Cost(self._unpacked("mlp input", "mixer input"), 3 * layer.mlp_width * result),
        ]
        if layer.mixer == "attention":
            per_pair = layer.heads * (2 * FP32 + item) if self.run.attention == "eager" else item
            moments.append(Cost(0, 5 * self._query * item, per_pair))
        elif layer.mixer == "delta_rule":
            moments.append(Cost(per_token=17 * FP32 * self._query))
        return moments + [total(moment, Cost(per_token=mlp * result)) for moment in self._dora_moments()]
