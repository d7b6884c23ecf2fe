"""A plain TRL QLoRA script, as the baseline of training_speed. Prints its measures as JSON."""

import json
import sys
import time
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import (
    AutoModelForCausalLM,
    BitsAndBytesConfig,
    TokenizersBackend,
    TrainerCallback,
    set_seed,
)
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

from notebook_builder import Recipe

from .gpu.card import limit_card

Chat = list[dict[str, str]]


class StepClock(TrainerCallback):
    """Times the training steps alone, as the notebook's report does."""

    seconds = 0.0

    def on_step_begin(self, *_: object, **__: object) -> None:
        self.began = time.monotonic()

    def on_step_end(self, *_: object, **__: object) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()  # Else the work still queued would go uncounted.
        self.seconds += time.monotonic() - self.began


def warm_up(trainer: SFTTrainer | DPOTrainer, dtype: torch.dtype) -> None:
    """A GPU's first pass compiles kernels. The notebook's is its trial batch, which is not timed either."""
    shortest = min(trainer.train_dataset, key=lambda row: len(str(row)))
    device = trainer.model.device
    batch = {name: value.to(device) for name, value in trainer.data_collator([shortest]).items()}
    with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
        loss = trainer.compute_loss(trainer.model.train(), batch)
    loss.backward()
    trainer.model.zero_grad()


def held_out_loss(trainer: SFTTrainer, chats: list[Chat], dtype: torch.dtype) -> float:
    """As the notebook reports it: the mean over all the tokens that follow the prompts."""
    model, tokenizer, total, count = trainer.model.eval(), trainer.processing_class, 0.0, 0
    for chat in chats:
        prompt, whole = (
            tokenizer.apply_chat_template(turns, add_generation_prompt=asks, enable_thinking=False)[
                "input_ids"
            ]
            for turns, asks in ((chat[:-1], True), (chat, False))
        )
        ids = torch.tensor(whole, device=model.device)
        with torch.no_grad(), torch.autocast(model.device.type, dtype, enabled=dtype != torch.float32):
            logits = model(input_ids=ids[None], use_cache=False).logits[0, len(prompt) - 1 : -1]
        total += torch.nn.functional.cross_entropy(logits.float(), ids[len(prompt) :], reduction="sum").item()
        count += len(logits)
    return total / count


def main(folder: Path, batch: int, accumulation: int, as_t4: bool) -> None:
    train, held_out = (
        [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
        for name in ("train", "eval")
    )
    limit_card(as_t4)
    ours = Recipe(**json.loads((folder / "recipe.json").read_text("utf-8")))
    model_id, pairs, dtype, on_gpu = (
        ours.model.id,
        ours.method == "dpo",
        torch.float32,
        torch.cuda.is_available(),
    )
    if on_gpu:
        dtype = torch.bfloat16 if torch.cuda.get_device_capability()[0] >= 8 else torch.float16
    quantization = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
    model = AutoModelForCausalLM.from_pretrained(
        model_id, dtype=dtype, device_map="cuda" if on_gpu else "cpu", quantization_config=quantization
    )
    for layer in model.modules():
        layer.support_avx512bf16_for_cpu = False  # Else bitsandbytes evaluates in bfloat16 on some CPUs.
    config = (DPOConfig if pairs else SFTConfig)(
        output_dir=str(folder / "baseline"),
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        num_train_epochs=1,
        per_device_eval_batch_size=1,
        learning_rate=ours.get("optimizer.learning_rate"),
        warmup_steps=ours.get("training.warmup_steps"),
        save_strategy="no",
        use_cpu=not on_gpu,
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
    )
    set_seed(ours.get("data.seed"))
    clock = StepClock()
    if not pairs:
        train = [{"prompt": row["messages"][:-1], "completion": row["messages"][-1:]} for row in train]
    trainer = (DPOTrainer if pairs else SFTTrainer)(
        model,
        args=config,
        train_dataset=Dataset.from_list(train),
        eval_dataset=Dataset.from_list(held_out) if pairs else None,
        processing_class=TokenizersBackend.from_pretrained(model_id),  # AutoTokenizer rebuilds some.
        peft_config=LoraConfig(
            r=ours.get("lora.r"), lora_alpha=ours.get("lora.lora_alpha"), target_modules="all-linear"
        ),
        callbacks=[clock],
    )
    warm_up(trainer, dtype)
    trainer.train()
    batches = list(trainer.get_train_dataloader())
    measures = {
        "seconds": clock.seconds,
        "steps": trainer.state.global_step,
        "tokens": sum(int(rows["attention_mask"].sum()) for rows in batches),
        "computed": sum(rows["input_ids"].numel() for rows in batches),
        "loss": trainer.evaluate()["eval_loss"]
        if pairs
        else held_out_loss(trainer, [row["messages"] for row in held_out], dtype),
    }
    print("\n" + json.dumps(measures))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *json.loads(sys.argv[2]))
