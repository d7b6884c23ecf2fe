"""One real training step on a tiny model, with a recipe's settings passed straight to the libraries."""

from benchmarks.trace_memory_cases import peft_settings
from notebook_builder.catalog.models import look_up_model


def train_one_step(folder, recipe, output_dir):
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig
    from trl import SFTConfig, SFTTrainer

    loading = {"dtype": torch.float32}
    if recipe.quantization.mode in ("4bit", "8bit"):
        loading["quantization_config"] = BitsAndBytesConfig(**{f"load_in_{recipe.quantization.mode}": True})
    if recipe.model.attn_implementation != "auto":
        loading["attn_implementation"] = recipe.model.attn_implementation
    rows = [{"input_ids": list(range(5, 5 + n)), "labels": list(range(5, 5 + n))} for n in (6, 7, 8, 9)]
    trainer = SFTTrainer(
        model=AutoModelForCausalLM.from_pretrained(folder, **loading),
        processing_class=AutoTokenizer.from_pretrained(folder),
        peft_config=LoraConfig(
            task_type="CAUSAL_LM", **peft_settings(look_up_model(str(folder)), recipe.lora)
        ),
        train_dataset=Dataset.from_list(rows),
        args=SFTConfig(
            output_dir=str(output_dir),
            use_cpu=True,
            bf16=False,
            max_steps=1,
            max_length=16,
            per_device_train_batch_size=2,
            packing=recipe.training.packing is True,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        ),
    )
    trainer.train()
    return trainer.model
