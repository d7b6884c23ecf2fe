"""Each method's trainer for a trace, on rows that are the worst case of a RunShape."""

from typing import Any

import tokenizers
import torch
import transformers
import trl
from datasets import Dataset

from lora_kit.tokens.columns import kto_dataset, pair_dataset, scoring_dataset
from lora_kit.tokens.examples import Example
from lora_kit.train.models import generate_with_autocast, keeping_float32
from notebook_builder.plan.memory.run_shape import RunShape

from .trace_memory_cases import task_of

ROWS_IN_A_PACK = 4


class AsAfterTheFirstStep(transformers.TrainerCallback):
    """Makes the optimizer create its state, which saves tracing a whole step for that."""

    def on_train_begin(self, *args: Any, model: Any, optimizer: Any, **kwargs: Any) -> None:
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.grad = torch.zeros_like(parameter)
        optimizer.step()
        model.zero_grad()


def make_trainer(model: Any, run: RunShape, folder: str) -> Any:
    # Skipped arithmetic always picks token 0, so that must not be the one that ends an answer.
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"other": 0, "word": 1, "<eos>": 2}, "word"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<eos>", pad_token="<eos>"
    )
    task, settings = task_of(run), trainer_settings(run, folder)
    rows = _rows(run)
    arguments = {"processing_class": tokenizer, "train_dataset": rows, "callbacks": [AsAfterTheFirstStep()]}
    arguments["eval_dataset"] = rows.select(range(run.batch_size * (ROWS_IN_A_PACK if run.packing else 1)))
    if model.config.is_encoder_decoder:
        config, kind = transformers.Seq2SeqTrainingArguments(**settings), transformers.Seq2SeqTrainer
        arguments["data_collator"] = transformers.DataCollatorForSeq2Seq(tokenizer)
    else:
        if run.rollouts:
            settings |= {"num_generations": 2, "num_generations_eval": 1, "beta": 0.05 * run.reference}
            settings["max_completion_length"] = run.answer_length
            arguments["reward_funcs"] = lambda completions, **_: [float(n) for n in range(len(completions))]
        else:
            settings |= {"max_length": run.length, "train_sampling_strategy": "sequential"}
            settings |= {"packing": run.packing} if task.method == "sft" else {}
        config = getattr(trl, task.config)(**settings, pad_to_multiple_of=None)
        kind = getattr(trl, task.config.replace("Config", "Trainer"))
        if task.method in ("dpo", "kto"):
            kind = type("EncodedTrainer", (kind,), {"_prepare_dataset": lambda _, dataset, *__: dataset})
    with keeping_float32(model):
        trainer = kind(model, args=config, **arguments)
    if run.rollouts:
        generate_with_autocast(model, getattr(torch, run.dtype))
    trainer.remove_callback(transformers.PrinterCallback)
    if run.dtype == "float16":
        in_float16(trainer)
    return trainer


def in_float16(trainer: transformers.Trainer) -> None:
    """accelerate has no fp16 for the CPU. The gradient scaler works in place, so it is left out."""
    trainer.accelerator.native_amp = True
    trainer.accelerator.state._mixed_precision = "fp16"
    trainer.accelerator.unscale_gradients = lambda *_: None


def trainer_settings(run: RunShape, folder: str) -> dict[str, Any]:
    return {
        "output_dir": folder,
        "use_cpu": True,
        "bf16": run.dtype == "bfloat16",
        "optim": run.optim,
        # The peak comes in the second batch, when the first one's gradients are alive.
        "max_steps": 1,
        "gradient_accumulation_steps": run.rollouts // run.batch_size or 2,
        "per_device_train_batch_size": run.batch_size,
        "per_device_eval_batch_size": run.batch_size,
        "activation_checkpointing": run.activation_checkpointing,
        "save_strategy": "no",
        "logging_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def _rows(run: RunShape) -> Dataset:
    """Every token that can be is trained on, and a batch of several rows holds a shorter one."""
    task = task_of(run)
    count, answer = run.rollouts or 2 * run.batch_size, run.answer_length
    lengths = [run.length - index % 2 * (run.batch_size > 1) for index in range(count)]
    if run.packing:
        lengths = [run.length // ROWS_IN_A_PACK] * ROWS_IN_A_PACK * count
    if run.rollouts:
        return Dataset.from_list([{"prompt": "word " * (n - answer)} for n in lengths])
    if run.tree_tokens:
        return _rows_that_share(run, lengths)
    if task.method == "sft":
        return Dataset.from_list(
            [{"input_ids": [1] * (n - answer), "labels": [1] * (answer or n)} for n in lengths]
        )
    examples: list[Example] = []
    for n in lengths:
        ids, good = [1] * (n - 1), n == run.length
        examples.append(
            Example(prompt_ids=[1], chosen_ids=ids, rejected_ids=ids, completion_ids=ids, label=good)
        )
    if task.method == "kto":
        return kto_dataset(examples, run.batch_size, 0)
    return pair_dataset(examples) if task.method == "dpo" else scoring_dataset(examples)


def _rows_that_share(run: RunShape, lengths: list[int]) -> Dataset:
    shared = (run.sequences * run.length - run.tree_tokens) // (run.sequences - 1)
    opening, own = [1] * shared, [[3 + 2 * at] * (length - shared) for at, length in enumerate(lengths)]
    if task_of(run).method == "sft":
        return Dataset.from_list([{"input_ids": opening + ids, "labels": opening + ids} for ids in own])
    return pair_dataset(
        [Example(prompt_ids=opening, chosen_ids=ids, rejected_ids=[ids[0] + 1] * len(ids)) for ids in own]
    )
