"""One traced step on pictures or clips, through the helpers that the notebook carries."""

import copy
import gc
import re
import tempfile
from unittest.mock import patch

import torch
import transformers
from lora_kit.train.media_data import media_dataset
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers.initialization import no_init_weights

from lora_kit.media.audio import check_audio
from lora_kit.media.images import check_image
from lora_kit.media.store import MediaStore
from lora_kit.tokens.encoders import IGNORED, Tokens
from lora_kit.tokens.image_layouts import Gemma3Layout, Gemma4Layout, ImageLayout, QwenLayout
from lora_kit.tokens.media_ids import MediaIds
from lora_kit.train import vision
from lora_kit.train.speech import Listener
from notebook_builder.catalog.model_facts import GIB, ModelFacts
from notebook_builder.catalog.models import catalog_config
from notebook_builder.plan.memory.parameters import excluded_modules, trained_whole
from notebook_builder.plan.memory.run_shape import RunShape
from tests.support.tiny_media import clip, picture

from .trace_memory_run import as_on_a_gpu, quantized_layer
from .trace_memory_tensors import LiveBytes
from .trace_memory_trainers import AsAfterTheFirstStep, in_float16, trainer_settings

IMAGE_ID = 5


def trace_media(facts: ModelFacts, run: RunShape, layout: ImageLayout | None, size: tuple[int, int]) -> float:
    """The peak of training, in GiB. Its first batch passes through the tower, and its second is recalled."""
    gc.collect()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    # Reading a file makes tensors where the counter does not see it.
    counted = patch.object(vision, "load_file", lambda *at: {k: v.clone() for k, v in load_file(*at).items()})
    normed = patch("torch.nn.functional.layer_norm", _layer_norm_as_on_cuda)
    with tempfile.TemporaryDirectory() as folder, as_on_a_gpu(run), counted, normed, LiveBytes() as counter:
        model = _load(facts, run, bool(layout))
        settings = trainer_settings(run, folder) | {"remove_unused_columns": False}
        arguments = {"args": transformers.TrainingArguments(**settings), "callbacks": [AsAfterTheFirstStep()]}
        if layout:
            store = MediaStore(check_image)
            tower = vision.Tower(image_processor_for(layout), layout, store)
            ids = [1, *[IMAGE_ID] * layout.count_tokens(*size)]
            ids += [1] * (run.length - len(ids))
            rows = _rows(MediaIds(ids, [store.add("a.png", picture(size=size))]), run)
            trainer = vision.ImageTrainer(model, train_dataset=media_dataset(rows), tower=tower, **arguments)
        else:
            store = MediaStore(check_audio)
            listener = Listener(transformers.WhisperFeatureExtractor(model.config.num_mel_bins), store)
            rows = _rows(MediaIds([1] * (run.answer_length + 1), [store.add("a.wav", clip())]), run)
            trainer = transformers.Trainer(
                model, train_dataset=media_dataset(rows), data_collator=listener.collate, **arguments
            )
        trainer.remove_callback(transformers.PrinterCallback)
        if run.dtype == "float16":
            in_float16(trainer)
        gc.collect()
        counter.take_peak()
        trainer.train()
        return round(counter.take_peak() / GIB, 4)


def _layer_norm_as_on_cuda(
    inputs: torch.Tensor, shape: list[int], weight: torch.Tensor | None, bias: torch.Tensor | None, eps: float
) -> torch.Tensor:
    """CUDA's autocast runs it in float32, and so keeps a float32 copy of its input. The CPU's does not."""
    if torch.is_autocast_enabled("cpu"):
        inputs = inputs.float()
        weight, bias = (None if each is None else each.float() for each in (weight, bias))
    return torch.layer_norm(inputs, shape, weight, bias, eps)


def _rows(ids: MediaIds, run: RunShape) -> list[Tokens]:
    """A batch of several holds a shorter one, so that it needs a mask."""
    labels = [IGNORED] * (len(ids) - run.answer_length) + [1] * run.answer_length
    lengths = [len(ids) - at % 2 * (run.batch_size > 1) for at in range(2 * run.batch_size)]
    return [
        {"input_ids": MediaIds(list(ids)[:length], ids.media), "labels": labels[:length]}
        for length in lengths
    ]


def _load(facts: ModelFacts, run: RunShape, sees: bool) -> torch.nn.Module:
    config = transformers.AutoConfig.for_model(**copy.deepcopy(catalog_config(facts.id)))
    loader = transformers.AutoModelForImageTextToText if sees else transformers.AutoModelForSpeechSeq2Seq
    config.image_token_id = IMAGE_ID
    with no_init_weights():
        model = loader.from_config(config, dtype=getattr(torch, run.dtype))
    model.tie_weights()
    if run.quantization == "4bit":
        for name, module in list(model.named_modules()):
            whole = any(re.match(part, name) for part in [*vision.UNQUANTIZED_PARTS, "proj_out"])
            if type(module) is torch.nn.Linear and not whole:
                model.set_submodule(name, quantized_layer(module, run))
        model.is_loaded_in_4bit = True
    parts = {"exclude_modules": excluded_modules(facts), "modules_to_save": trained_whole(facts.architecture)}
    lora = LoraConfig(
        r=run.lora.r, target_modules="all-linear", task_type="CAUSAL_LM" if sees else None, **parts
    )
    return get_peft_model(model, lora)


def image_processor_for(layout: ImageLayout) -> transformers.BaseImageProcessor:
    """As the catalog's models have theirs."""
    if isinstance(layout, QwenLayout):
        return transformers.Qwen2VLImageProcessorPil(patch_size=layout.side // 2, **layout.options)
    if isinstance(layout, Gemma3Layout):
        return transformers.Gemma3ImageProcessorPil(size={"height": layout.tile, "width": layout.tile})
    if isinstance(layout, Gemma4Layout):
        return transformers.Gemma4ImageProcessorPil(**layout.options)
    return transformers.Idefics3ImageProcessorPil(
        max_image_size={"longest_edge": layout.tile}, **layout.options
    )
