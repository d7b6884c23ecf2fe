"""Writing answers in batches that fill the memory, and that a finished row leaves at once.

transformers' `generate` prepares the inputs and the logits processors, and then calls `decode`.
"""

from collections.abc import Callable
from functools import partial

import torch
from transformers import Cache, LogitsProcessorList, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from ..evaluate.passes import in_batches, padded
from .adapters import adapters_in_place
from .cache import Prefix, suits_slots
from .limits import CPU_BYTES, MAX_ROWS, ONE_PASS_ROWS, ONE_PASS_TOKENS, SCORE_BYTES, SHARE_OF_FREE_MEMORY
from .searches import Draft, Search

Inputs = Callable[[PreTrainedModel, list[list[int]]], dict[str, torch.Tensor]]  # From prompts to a batch.
GREEDY = {"do_sample": False, "repetition_penalty": 1.0, "num_beams": 1, "use_cache": True}
BY_ROW = ("attention_mask", "decoder_attention_mask", "position_ids", "token_type_ids", "mm_token_type_ids")


def text_inputs(model: PreTrainedModel, prompts: list[list[int]]) -> dict[str, torch.Tensor]:
    ids, mask = padded(model, prompts, "right" if model.config.is_encoder_decoder else "left")
    return {"input_ids": ids, "attention_mask": mask}


def free_bytes(model: PreTrainedModel) -> int:
    """What a batch may take."""
    if model.device.type != "cuda":
        return CPU_BYTES
    torch.cuda.empty_cache()
    return int(SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(model.device)[0])


@torch.no_grad()
def run_search(
    model: PreTrainedModel,
    prompts: list[list[int]],
    search: Search,
    inputs: Inputs = text_inputs,
    **decoding: object,
) -> list[Draft]:
    """The finished draft of each prompt. `decoding` is for `generate`, such as a temperature."""
    if not prompts:
        return []
    lengths = [len(prompt) + search.cap for prompt in prompts]

    def compute(prefix: Prefix | None, rows: list[int]) -> list[Draft]:
        batch = [prompts[row] for row in rows]
        model.generate(
            **inputs(model, batch),
            **GREEDY | decoding,
            max_new_tokens=search.cap,
            custom_generate=partial(decode, search, search.start(rows), batch, prefix),
        )
        return [search.finished[row] for row in rows]

    # Given a slice, such as each row's last position, the head would read its weights again for every row.
    gathering = model.get_output_embeddings().register_forward_pre_hook(
        lambda _, given: given[0].contiguous()
    )
    with gathering, adapters_in_place(model):  # Padding costs less here than the steps of another batch.
        if inputs is not text_inputs or not suits_slots(model, max(lengths)):
            sizes = [search.beams * length for length in lengths]
            return in_batches(sizes, ONE_PASS_TOKENS, partial(compute, None), ONE_PASS_ROWS, max_padding=1)
        prefix = Prefix(model, prompts)
        scores = SCORE_BYTES * model.config.get_text_config().vocab_size
        sizes = [search.beams * (length * prefix.token_bytes + scores) for length in lengths]
        return in_batches(sizes, free_bytes(model), partial(compute, prefix), MAX_ROWS, max_padding=1)


def decode(
    search: Search,
    drafts: list[Draft],
    prompts: list[list[int]],
    prefix: Prefix | None,
    model: PreTrainedModel,
    input_ids: torch.Tensor,
    logits_processor: LogitsProcessorList,
    generation_config: object,
    stopping_criteria: object,
    **state: object,
) -> None:
    """Runs one batch until `search` has finished all its rows. `state` holds the model's arguments."""

    def forward(**options: object) -> torch.Tensor:
        output = model(**model.prepare_inputs_for_generation(input_ids, **options, **state), return_dict=True)
        state["cache"] = output.get("cache")
        return output.logits[:, -1]

    if prefix and "position_ids" in state:
        # A prompt that stands several times, as a group's does, is read once.
        places = {prompt: at for at, prompt in enumerate(dict.fromkeys(map(tuple, prompts)))}
        rows = search.beams * len(prompts)
        logits, cache = prefix.prefill(model, list(map(list, places)), rows, search.cap)
        cache.reorder_cache(index := input_ids.new_tensor([places[tuple(prompt)] for prompt in prompts]))
        logits, state["cache"] = logits[index.to(logits.device)], cache
    else:
        logits = forward(is_first_iteration=True)
    while drafts := search.step(drafts, logits_processor(input_ids, logits.to(input_ids.device).float())):
        drafts = in_parents_places(drafts)
        if (parents := [draft.parent for draft in drafts]) != list(range(len(input_ids))):
            keep_rows(state, index := input_ids.new_tensor(parents))
            input_ids = input_ids[index]
        input_ids = torch.cat([input_ids, input_ids.new_tensor([draft.tokens[-1:] for draft in drafts])], 1)
        state = model._update_model_kwargs_for_generation({}, state, model.config.is_encoder_decoder)
        logits = forward(next_sequence_length=None if state["cache"] is None else 1)


def in_parents_places(drafts: list[Draft]) -> list[Draft]:
    """Ordered so that the fewest rows of the cache must move."""
    staying = {draft.parent: draft for draft in drafts if draft.parent < len(drafts)}
    moving = (draft for draft in drafts if staying.get(draft.parent) is not draft)
    return [staying.get(at) or next(moving) for at in range(len(drafts))]


def keep_rows(state: dict[str, object], index: torch.Tensor) -> None:
    for name in BY_ROW:
        if isinstance(values := state.get(name), torch.Tensor):
            state[name] = values[..., index, :]  # Qwen-VL's positions have an axis before the rows.
    if isinstance(read := state.get("encoder_outputs"), ModelOutput):
        state["encoder_outputs"] = BaseModelOutput(read.last_hidden_state[index])
    if isinstance(cache := state["cache"], Cache):
        cache.reorder_cache(index)
