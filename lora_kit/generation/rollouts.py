"""Having TRL's trainers sample through the same loop."""

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig, Trainer

from .loop import run_search
from .searches import Search

SAMPLING = ("do_sample", "temperature", "top_p", "top_k", "min_p", "repetition_penalty", "suppress_tokens")


def generate_rollouts(trainer: Trainer) -> None:
    """The model's `generate` then answers the trainer's own calls, unless those have settings of your choice."""
    if trainer.args.use_vllm or trainer.args.generation_kwargs or trainer.args.cache_implementation:
        return
    model, config = trainer.model, trainer.generation_config
    stops, cap, pad = config.eos_token_id, config.max_new_tokens, config.pad_token_id
    sampling = {name: value for name in SAMPLING if (value := getattr(config, name)) is not None}

    def generate(
        *given: torch.Tensor, generation_config: GenerationConfig | None = None, **named: torch.Tensor
    ) -> torch.Tensor:
        if generation_config is not config:
            return type(model).generate(model, *given, generation_config=generation_config, **named)
        ids, mask = named["input_ids"], named["attention_mask"]
        prompts = [row[real == 1].tolist() for row, real in zip(ids, mask, strict=True)]
        search = Search(stops, cap, samples=True)
        answers = [ids.new_tensor(each.tokens) for each in run_search(model, prompts, search, **sampling)]
        return torch.cat([ids, pad_sequence(answers, True, pad)], 1)

    model.generate = generate
