"""A run's identity, from the objects that will train. Equal ones continue a run; any others start a new one."""

import dataclasses
import hashlib
import json
import re
from types import CodeType

import torch
from transformers import Trainer

from ..runtime.hardware import choose_precision
from ..runtime.library import library_edit

# These follow the machine or the logs, and not the model that comes out.
INCIDENTAL = (
    r"log(ging)?_(steps|strategy|level)|save_(steps|strategy)|report_to|run_name|project|output_dir|use_cpu"
    r"|[bf][fp]16|(bnb_4bit_compute_)?dtype|ddp_timeout|local_rank|dataloader_pin_memory|disable_tqdm"
)


def plain_value(value: object) -> object:
    if isinstance(value, type) and value.__module__ == "__main__":  # A class of yours counts with its code.
        return list(filter(callable, vars(value).values()))
    if isinstance(code := getattr(value, "__code__", value), CodeType):
        return [code.co_code.hex(), code.co_consts, code.co_names]
    return sorted(value) if isinstance(value, set | frozenset) else re.sub(r" at 0x\w+", "", str(value))


def live_settings(trainer: Trainer) -> dict[str, dict[str, object]]:
    """What the libraries were given, less their defaults."""
    settings = {"quantization": trainer.model.config.to_dict().get("quantization_config")}
    for name, config in (("lora", trainer.model.peft_config["default"]), ("training", trainer.args)):
        defaults = {field.name: field.default for field in dataclasses.fields(config)}
        settings[name] = {key: value for key, value in config.to_dict().items() if value != defaults.get(key)}
    return settings


def identify_run(
    trainer: Trainer, *others: object, overflows: bool = False, ignoring: str = INCIDENTAL
) -> str:
    """A fingerprint of the model, the settings, the rows and `others`. An equal one continues a run."""

    def essential(values: dict[str, object]) -> dict[str, object]:
        return {key: values[key] for key in sorted(values) if not re.fullmatch(ignoring, key)}

    model, args, tokenizer = trainer.model, trainer.args, trainer.processing_class
    types = {str(getattr(layer, "compute_dtype", None) or model.config.dtype) for layer in model.modules()}
    types.add(str(torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32))
    types -= {str(choose_precision("auto", overflows))}  # A run in one GPU's own goes on in the next one's.
    embeddings = next(model.get_input_embeddings().parameters())
    signs = embeddings[:4096].signbit()  # They tell weights apart in any precision.
    callbacks = [each for each in trainer.callback_handler.callbacks if "transformers" not in each.__module__]
    parts: list[list[object]] = [
        [live_settings(trainer), model.config.to_dict(), signs.sum(dim=1).tolist(), sorted(types), others],
        [type(trainer), trainer.optimizer, trainer.compute_loss_func, type(trainer.data_collator)],
        [getattr(tokenizer, name, None) for name in ("chat_template", "pad_token", "padding_side")],
        [(type(each), vars(each)) for each in callbacks if getattr(each, "decides_result", True)],
    ]
    if edit := library_edit():
        parts.append([edit])
    text = json.dumps(parts, skipkeys=True, default=plain_value)
    digest = hashlib.sha256(repr(json.loads(text, object_hook=essential)).encode())
    for dataset in filter(None, (trainer.train_dataset, trainer.eval_dataset)):
        for batch in dataset.iter(1000):
            digest.update(json.dumps(batch).encode())
    return digest.hexdigest()[:12]
