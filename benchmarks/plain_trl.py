"""A plain TRL QLoRA script, as the baseline of training_speed. Prints its measures as JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from notebook_builder.helpers.metrics.measuring import measure_model
from peft import LoraConfig
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, TrainerCallback, set_seed
from trl import SFTConfig, SFTTrainer

from notebook_builder import Recipe
from notebook_builder.helpers.platform.hardware import choose_precision
from notebook_builder.helpers.tokens.encoders import RowEncoder
from notebook_builder.helpers.tokens.sequences import encode_rows
from notebook_builder.helpers.tokens.shipped_tokenizer import load_shipped_tokenizer


class StepClock(TrainerCallback):
    """Times the training steps alone, as the notebook's report does."""

    seconds = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.monotonic()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()  # Else the work still queued would go uncounted.
        self.seconds += time.monotonic() - self.began


def main(folder: Path, model_id: str, batch: int, accumulation: int) -> None:
    train, held_out = (
        [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
        for name in ("train", "eval")
    )
    ours, dtype, on_gpu = Recipe(), choose_precision("auto"), torch.cuda.is_available()
    quantization = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype,
    )
    model = AutoModelForCausalLM.from_pretrained(
        model_id, dtype=dtype, device_map="cuda" if on_gpu else "cpu", quantization_config=quantization
    )
    tokenizer, clock = load_shipped_tokenizer(model_id, "main"), StepClock()
    config = SFTConfig(
        output_dir=str(folder / "baseline"),
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=accumulation,
        num_train_epochs=1,
        learning_rate=ours.optimizer.learning_rate,
        warmup_steps=ours.training.warmup_steps,
        save_strategy="no",
        use_cpu=not on_gpu,
        bf16=dtype == torch.bfloat16,
        fp16=dtype == torch.float16,
    )
    set_seed(ours.data.seed)
    trainer = SFTTrainer(
        model,
        config,
        train_dataset=Dataset.from_list(
            [{"prompt": row["messages"][:-1], "completion": row["messages"][-1:]} for row in train]
        ),
        processing_class=tokenizer,
        peft_config=LoraConfig(r=ours.lora.r, lora_alpha=ours.lora.lora_alpha, target_modules="all-linear"),
        callbacks=[clock],
    )
    trainer.train()
    encoder = RowEncoder(tokenizer)
    measures = {
        "seconds": clock.seconds,
        "steps": trainer.state.global_step,
        "tokens": sum(map(len, trainer.train_dataset["input_ids"])),
        "computed": sum(rows["input_ids"].numel() for rows in trainer.get_train_dataloader()),
        "loss": measure_model(trainer.model, encoder, [], encode_rows(held_out, encoder), dtype)["loss"],
    }
    print("\n" + json.dumps(measures))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
