"""Our tokens and our way through the tower, against each family's own processor and forward pass."""

import json
import random
from functools import cache
from unittest.mock import patch

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

from lora_kit.evaluate.answers import generate_answers
from lora_kit.media.images import check_image, open_image
from lora_kit.media.store import MEDIA_MARK, MediaStore
from lora_kit.tokens.encoders import IGNORED
from lora_kit.tokens.image_encoder import ImageEncoder, in_parts
from lora_kit.tokens.image_layouts import image_layout
from lora_kit.train.vision import Tower
from notebook_builder import check
from notebook_builder.catalog.models import catalog_config, catalog_media_models, look_up_model
from notebook_builder.catalog.whisper import language_codes
from tests.support.samples import recipe_of
from tests.support.tiny_media import (
    PREPROCESSORS,
    colour_folders,
    make_tiny_vision_model,
    picture,
    tones,
    write_zip,
)

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: make_tiny_vision_model(tmp_path_factory.mktemp(family), family))


def set_up(folder, family, resolution):
    """Our encoder and tower, and the family's own processor, less its parts for video and sound."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    layout = image_layout(transformers.AutoConfig.from_pretrained(folder).to_dict(), resolution)
    images = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **layout.options)
    kind = getattr(transformers, PREPROCESSORS[family]["processor_class"])
    parts = dict.fromkeys(kind.get_attributes()) | {"image_processor": images, "tokenizer": tokenizer}
    more = {"image_seq_len": 16} if family.startswith("smolvlm") else {}
    with patch.object(kind, "check_argument_for_proper_class"):
        processor = kind(**parts, chat_template=tokenizer.chat_template, **more)
    store = MediaStore(check_image)
    return ImageEncoder(tokenizer, layout, enable_thinking=False), Tower(images, layout, store), processor


def conversation(store, *sizes):
    first, *others = (store.add(f"{n}.png", picture("blue", size, seed=n)) for n, size in enumerate(sizes))
    asked = f"{MEDIA_MARK}Is this like {MEDIA_MARK * len(others)} or not?"
    return [
        {"role": "user", "content": asked, "media": [first, *others]},
        {"role": "assistant", "content": "Yes."},
    ]


def as_processed(processor, store, messages, **options):
    text = processor.tokenizer.apply_chat_template(
        list(map(in_parts, messages)), tokenize=False, enable_thinking=False, **options
    )
    images = [open_image(store.files[each["key"]]) for each in messages[0]["media"]]
    return processor(text=[text], images=[images], add_special_tokens=False, return_tensors="pt")


@pytest.mark.parametrize("family", [name for name in PREPROCESSORS if name != "smolvlm2"])
def test_the_tokens_are_the_processors_for_any_size(folder_of, family):
    chance = random.Random(0)
    for resolution in (64, 150, 320):
        encoder, tower, processor = set_up(folder_of(family), family, resolution)
        sizes = [(chance.randint(4, 400), chance.randint(4, 400)) for _ in range(12)]
        for pair in [
            *zip(sizes[::2], sizes[1::2], strict=True),
            ((64, 64), (400, 5)),
            ((200, 100), (100, 300)),
        ]:
            messages = conversation(tower.store, *pair)
            ours = encoder.render(messages[:1], prompt=True)
            theirs = as_processed(processor, tower.store, messages[:1], add_generation_prompt=True)
            assert encoder.label(ours, [])["input_ids"] == theirs["input_ids"][0].tolist(), (resolution, pair)


@pytest.mark.parametrize("family", [name for name in PREPROCESSORS if name != "smolvlm2"])
def test_kept_outputs_of_the_tower_give_the_models_own_loss_and_answers(folder_of, family):
    encoder, tower, processor = set_up(folder_of(family), family, 128)
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        folder_of(family), dtype=torch.float32
    ).eval()
    chats = [conversation(tower.store, (90, 60), (40, 70)), conversation(tower.store, (64, 64))]
    sequences = [encoder({"messages": messages})[0] for messages in chats]
    wanted, written, prompts = [], [], []
    with torch.no_grad():
        for messages, sequence in zip(chats, sequences, strict=True):
            labels = torch.tensor(sequence["labels"][1:])
            assert encoder.image_id not in labels and encoder.tokenizer.decode(
                labels[labels != IGNORED]
            ).strip().startswith("Yes.")
            logits = model(**as_processed(processor, tower.store, messages)).logits[0, :-1]
            wanted.append(-torch.nn.functional.cross_entropy(logits, labels, reduction="sum").item())
            asked = as_processed(processor, tower.store, messages[:1], add_generation_prompt=True)
            written.append(model.generate(**asked, max_new_tokens=4, do_sample=False)[0, -4:].tolist())
            prompts.append(sequence["input_ids"][: sequence["labels"].count(IGNORED)])
        with patch.object(tower, "look", wraps=tower.look) as look:
            for _ in range(2):
                assert tower.log_probs(model, sequences) == pytest.approx(wanted, rel=2e-6)
            assert generate_answers(model, prompts, 4, tower.inputs) == written
    assert look.call_count == 3


def test_a_projector_that_is_trained_in_float32_answers_in_bfloat16(folder_of):
    encoder, tower, _ = set_up(folder_of("gemma3_vision"), "gemma3_vision", 128)
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        folder_of("gemma3_vision"), dtype=torch.bfloat16
    )
    model.model.multi_modal_projector.float()
    [sequence] = encoder({"messages": conversation(tower.store, (64, 64))})
    assert 1 <= len(generate_answers(model, [sequence["input_ids"]], 2, tower.inputs)[0]) <= 2


def test_qwen_2_5s_tower_does_not_overflow_in_a_float16_model(folder_of):
    encoder, tower, _ = set_up(folder_of("qwen2_5_vl"), "qwen2_5_vl", 64)
    [sequence] = encoder({"messages": conversation(tower.store, (64, 64))})
    log_probs = []
    for dtype in (torch.float32, torch.float16):
        model = transformers.AutoModelForImageTextToText.from_pretrained(folder_of("qwen2_5_vl"), dtype=dtype)
        last = model.model.visual.blocks[-1].mlp
        last.up_proj.weight.data *= 1e4  # So its outputs pass 65,504, as those of the real 3B model do.
        last.down_proj.weight.data.mul_(1e3).mul_(1e2)
        with torch.no_grad(), torch.autocast("cpu", torch.float16, enabled=dtype == torch.float16):
            log_probs += tower.log_probs(model, [sequence]) + tower.log_probs(model, [sequence])
            assert generate_answers(model, [sequence["input_ids"]], 2, tower.inputs)[0]
    assert log_probs == pytest.approx([log_probs[0]] * 4, rel=0.01)
    assert model.model.language_model.dtype == torch.float16


def test_a_row_is_cut_before_a_picture_and_never_inside(folder_of):
    encoder, tower, _ = set_up(folder_of("smolvlm"), "smolvlm", 128)
    [whole] = encoder({"messages": conversation(tower.store, (90, 60)) + conversation(tower.store, (60, 90))})
    each = whole["input_ids"].count(encoder.image_id) // 2
    for length in range(1, len(whole["labels"]) + 1):
        ids = encoder.cut(whole, length)["input_ids"]
        assert len(ids) <= length and ids.count(encoder.image_id) == each * len(ids.media)
    assert len(ids.media) == 2


SEEING = [model.id for model in catalog_media_models() if not model.image_encoder] + [
    "google/gemma-3-4b-it",
    "google/gemma-4-E2B-it",
    "Qwen/Qwen3.5-2B",
]


@pytest.mark.parametrize("model_id", SEEING)
def test_the_counts_of_parameters_are_the_libraries(model_id, tmp_path, offline):
    sees, config = (
        look_up_model(model_id).vision,
        transformers.AutoConfig.for_model(**json.loads(json.dumps(catalog_config(model_id)))),
    )
    data = write_zip(tmp_path / "data.zip", colour_folders(3) if sees else tones(3))
    small = not sees or look_up_model(model_id).total_parameters < 6e9
    for part in ("language", "projector", "tower") if sees and small else ("auto",):
        plan = check(recipe_of({"model.id": model_id, "data.source": data, "media.train": part}))
        with torch.device("meta"):
            model = getattr(
                transformers, "AutoModelForImageTextToText" if sees else "AutoModelForSpeechSeq2Seq"
            ).from_config(config)
            assert plan.model.total_parameters == model.num_parameters()
            lora = {name: value for name, value, _ in plan.arguments["LORA"]}
            model = get_peft_model(model, LoraConfig(**lora))
        assert plan.trainable_parameters == model.get_nb_trainable_parameters()[0], part


def test_the_languages_are_whispers():
    from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

    assert language_codes() == TO_LANGUAGE_CODE | {code: code for code in TO_LANGUAGE_CODE.values()}
