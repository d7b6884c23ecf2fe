"""The generation loop beside plain batches of `generate`, with a trained adapter. It runs as a notebook's cell."""

import json
import random
import time
from pathlib import Path

import torch

import lora_kit
from lora_kit.evaluate.answers import generate_answers
from lora_kit.evaluate.losses import log_probs_of
from lora_kit.generation.loop import run_search
from lora_kit.infer.constraints import GrammarSearch
from lora_kit.tokens.encoders import IGNORED, Tokens
from lora_kit.train.models import evaluating

from ..answering import in_plain_batches

CHECKED_ROWS = 16


def compare(adapter: str, rows: int, cap: int, figures: str) -> None:
    """Writes the file `figures`. No answer stops early, so that both ways write the same number of tokens."""
    predictor = lora_kit.load(adapter)
    model, draw, seconds = predictor.model, random.Random(0), []
    model.generation_config.eos_token_id = None
    prompts = [[5] * 20 + draw.choices(range(10, 500), k=draw.randint(20, 60)) for _ in range(rows)]
    with evaluating(model, model.config.dtype):
        for way in (generate_answers, in_plain_batches):
            way(model, prompts[:2], 2)  # The first call also loads kernels.
            start = time.monotonic()
            way(model, sorted(prompts, key=len), cap)
            seconds.append(time.monotonic() - start)
        # Rounding may break a tie the other way, so the answers' probabilities are compared, and not their tokens.
        drafts = run_search(model, prompts[:CHECKED_ROWS], GrammarSearch([], cap, None, beams=2))
        sequences: list[Tokens] = [
            {"input_ids": [*prompt, *draft.tokens], "labels": [*[IGNORED] * len(prompt), *draft.tokens]}
            for prompt, draft in zip(prompts, drafts, strict=False)
        ]
        pairs = zip(drafts, log_probs_of(model, sequences), strict=True)
        gap = max(abs(draft.log_prob - plain) / cap for draft, plain in pairs)
    peak = torch.cuda.max_memory_allocated() / 2**30
    result = {"speed_ratio": seconds[1] / seconds[0], "log_prob_gap": gap, "generation_gib": peak}
    Path(figures).write_text(json.dumps(result), "utf-8")
