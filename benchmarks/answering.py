"""Times answering many texts with a trained model, beside PEFT's `generate` and transformers' continuous batching.

python -m benchmarks.answering MODEL TEXTS [--rows 1000] [--instructions 500] [--peer-share 0.25]

MODEL is what `lora_kit.load` takes, and TEXTS a file with a text on each line. Times are CPU seconds.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from transformers import ContinuousBatchingConfig, GenerationConfig, PreTrainedModel

import lora_kit
from lora_kit.evaluate.answers import until_stop
from lora_kit.generation.loop import GREEDY, text_inputs
from lora_kit.infer.responders import split_row, text_of
from lora_kit.infer.text import TextPredictor
from lora_kit.io.types import Row

PEER_ROWS = 32
INSTRUCTION = "Read the text with care, and answer with the fields that it states, as one JSON object. "


def in_plain_batches(model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
    written = []
    for start in range(0, len(prompts), PEER_ROWS):
        inputs = text_inputs(model, prompts[start : start + PEER_ROWS])
        output = model.generate(**inputs, max_new_tokens=cap, **GREEDY)
        written += output[:, inputs["input_ids"].shape[1] :].tolist()
    return written


def continuously(model: PreTrainedModel, prompts: list[list[int]], cap: int) -> list[list[int]]:
    decoding = GenerationConfig(
        max_new_tokens=cap, eos_token_id=model.generation_config.eos_token_id, **GREEDY
    )
    # Small pages let it share a short prefix.
    batching = ContinuousBatchingConfig(page_size=16, num_blocks=2048, max_batch_tokens=512)
    outputs = model.generate_batch(prompts, decoding, batching, progress_bar=False)
    return [each.generated_tokens for each in outputs.values()]


PEERS = {"generate": in_plain_batches, "continuous": continuously}


def timed(work: Callable[[], list[str]]) -> tuple[list[str], float]:
    start = time.process_time()
    return work(), time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--instructions", type=int, default=0, help="tokens of a shared system prompt")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["generate"])
    parser.add_argument("--peer-share", type=float, default=1, help="of the batches; the time is scaled up")
    parser.add_argument("--no-free", action="store_true", help="leave out our run without the grammar")
    parser.add_argument("--bf16", action="store_true", help="for a CPU that is faster in bfloat16")
    options = parser.parse_args()
    torch.set_num_threads(1)
    held = lora_kit.load(options.model, device="cpu")
    assert isinstance(held, TextPredictor)
    if options.bf16:  # For both sides, with the adapter in bfloat16 too, which spares PEFT its casts.
        for weight in held.model.parameters():
            weight.data = weight.data.bfloat16()
    model, encoder, config = held.model, held.responder.encoder, held.config
    if options.instructions:
        ids = encoder.tokenizer.encode(INSTRUCTION * options.instructions, add_special_tokens=False)
        config.system_prompt = encoder.tokenizer.decode(ids[: options.instructions])
    free = TextPredictor(model, replace(config, grammar=None, labels=[]), encoder)
    rows: list[Row] = [
        {"messages": held.opened([{"role": "user", "content": text}, {"role": "assistant", "content": "?"}])}
        for text in options.texts.read_text("utf-8").splitlines()[: options.rows]
    ]
    cap, ours = config.max_new_tokens, {}
    for name, predictor in {"as saved": held, **({} if options.no_free else {"free": free})}.items():
        ours[name] = timed(lambda each=predictor: [answer.text for answer in each.predict(rows, cap)])  # type: ignore[misc]
        print(f"Ours, {name}: {ours[name][1]:.1f} s for {len(rows)} rows", flush=True)

    # The peers get the rows sorted by length, which spares them padding.
    prompts = [split_row(encoder, row)[0] for row in rows]
    order, every = sorted(range(len(rows)), key=lambda at: len(prompts[at])), round(1 / options.peer_share)
    asked = [at for place, at in enumerate(order) if place // PEER_ROWS % every == every // 2]
    for peer in options.peers:
        start = time.process_time()
        written = PEERS[peer](model, [prompts[at] for at in asked], cap)
        texts = [text_of(encoder, until_stop(each, model)) for each in written]
        seconds = (time.process_time() - start) * len(rows) / len(asked)
        print(f"{peer}: {seconds:.1f} s, from {len(asked)} rows")
        for name, (answers, own) in ours.items():
            same = sum(answers[at] == text for at, text in zip(asked, texts, strict=True))
            print(f"  ours, {name}: {seconds / own:.2f} times as fast, with {same} equal answers", flush=True)


if __name__ == "__main__":
    main()
