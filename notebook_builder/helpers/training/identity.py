"""A run's identity, from the objects that will train. Equal ones continue a run; any others start a new one."""

import hashlib
import inspect
import json
import re
from dataclasses import fields
from types import CodeType, FunctionType

import torch
from transformers import Trainer

from ..platform.hardware import choose_precision
from .callbacks import Bookkeeping

# These follow the machine or the logs, and not the model that comes out. The precision is told apart below.
INCIDENTAL = (
    r"log(ging)?_(steps|strategy|level)|save_(steps|strategy)|report_to|run_name|project|output_dir|use_cpu"
    r"|[bf][fp]16|(bnb_4bit_compute_)?dtype|ddp_timeout|local_rank|dataloader_pin_memory|disable_tqdm"
)


def live_settings(trainer: Trainer) -> dict[str, object]:
    """What PEFT and the trainer were given, less their defaults."""
    settings = {"quantization": trainer.model.config.to_dict().get("quantization_config")}
    for name, config in (("lora", trainer.model.peft_config["default"]), ("training", trainer.args)):
        defaults = {each.name: each.default for each in fields(config)}
        settings[name] = {key: value for key, value in config.to_dict().items() if value != defaults.get(key)}
    return json.loads(json.dumps(settings, default=describe_value))


def describe_value(value: object) -> object:
    return sorted(value) if isinstance(value, set) else re.sub(r" at 0x\w+", "", str(value))


def identify_run(
    trainer: Trainer, *others: object, overflows: bool = False, ignoring: str = INCIDENTAL
) -> str:
    model, args, tokenizer = trainer.model, trainer.args, trainer.processing_class
    types = {getattr(layer, "compute_dtype", None) or model.config.dtype for layer in model.modules()}
    types.add(torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32)
    callbacks = [each for each in trainer.callback_handler.callbacks if "transformers" not in each.__module__]
    parts = [
        [live_settings(trainer), model.config.to_dict(), type(trainer).__name__, trainer.optimizer, others],
        model.get_input_embeddings()
        .weight[:4096]
        .signbit()
        .sum(dim=1)
        .tolist(),  # The same in any precision.
        # A run in the GPU's own precision goes on in that of the next GPU.
        types != {choose_precision("auto", overflows)} and set(map(str, types)),
        [tokenizer.chat_template, tokenizer.pad_token, tokenizer.padding_side],
        [(type(each).__name__, vars(each)) for each in callbacks if not isinstance(each, Bookkeeping)],
    ]
    essential = json.loads(
        json.dumps(parts, skipkeys=True, default=describe_value),
        object_hook=lambda values: {
            key: values[key] for key in sorted(values) if not re.fullmatch(ignoring, key)
        },
    )
    digest = hashlib.sha256(json.dumps(essential).encode())
    for dataset in filter(None, (trainer.train_dataset, trainer.eval_dataset)):
        for batch in dataset.iter(1000):
            digest.update(json.dumps(batch).encode())
    return digest.hexdigest()[:12]


def describe_code(function: FunctionType, seen: set[str] | None = None) -> list[str]:
    """The source of a function of this notebook, with the functions and constants that it uses."""
    seen, described = seen or {function.__name__}, [inspect.getsource(function)]
    for name in sorted(names_in_code(function.__code__) & function.__globals__.keys() - seen):
        value = function.__globals__[name]
        seen.add(name)
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            described += describe_code(value, seen)
        elif isinstance(value, str | int | float | tuple | re.Pattern) or (
            name.isupper() and isinstance(value, list | dict)
        ):
            described.append(re.sub(r" at 0x\w+", "", repr(value)))
    return described


def names_in_code(code: CodeType) -> set[str]:
    inner = [names_in_code(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)
