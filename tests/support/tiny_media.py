"""Tiny random models that see or hear, and made-up pictures and clips for them."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy
import soundfile
from PIL import Image
from tokenizers import Tokenizer

from notebook_builder.catalog.whisper import language_codes
from tests.support.samples import WORDS
from tests.support.tiny_models import make_tiny_model, make_tiny_tokenizer, trained_bpe

SCALED = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
SQUARES = SCALED | {"size": {"longest_edge": 256}, "max_image_size": {"longest_edge": 64}}


def qwen(patch, processor):
    pixels = {"min_pixels": 3136, "max_pixels": 12_845_056}  # As Qwen2.5-VL spells them.
    settings = {"image_processor_type": "Qwen2VLImageProcessor", "processor_class": processor}
    return settings | SCALED | pixels | {"patch_size": patch, "merge_size": 2, "temporal_patch_size": 2}


PREPROCESSORS = {
    "smolvlm": SQUARES
    | {"image_processor_type": "Idefics3ImageProcessor", "processor_class": "Idefics3Processor"},
    "smolvlm2": SQUARES
    | {"image_processor_type": "SmolVLMImageProcessor", "processor_class": "SmolVLMProcessor"},
    "gemma3_vision": SCALED
    | {"image_processor_type": "Gemma3ImageProcessor", "processor_class": "Gemma3Processor"}
    | {"size": {"height": 64, "width": 64}},
    "gemma4": {
        "image_processor_type": "Gemma4ImageProcessor",
        "processor_class": "Gemma4Processor",
        "patch_size": 8,
    },
    "qwen2_5_vl": qwen(4, "Qwen2_5_VLProcessor"),
    "qwen3_vl": qwen(16, "Qwen3VLProcessor"),  # The real size, since it stands in for the catalog's model.
    "qwen3_5": qwen(4, "Qwen3VLProcessor"),
}
NAMED_TOKENS = {
    "gemma3_vision": {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    },
    "gemma4": {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
    | {"boa_token": "<|audio>", "eoa_token": "<audio|>", "audio_token": "<|audio|>"},
}


def make_tiny_vision_model(folder, family, weights=True):
    folder = (make_tiny_model if weights else make_tiny_tokenizer)(folder, family)
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSORS[family]))
    if family.startswith("smolvlm"):
        (folder / "processor_config.json").write_text(json.dumps({"image_seq_len": 16}))
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | NAMED_TOKENS.get(family, {})))
    if weights and family == "gemma3_vision":  # Its projector starts as zeros, so the model would be blind.
        import torch
        from safetensors.torch import load, save_file

        stored = load((folder / "model.safetensors").read_bytes())
        [name] = [name for name in stored if name.endswith("mm_input_projection_weight")]
        stored[name] = torch.eye(64, dtype=torch.bfloat16)
        save_file(stored, folder / "model.safetensors", {"format": "pt"})
    return folder


def make_tiny_image_encoder(folder, family):
    """dinov2, dinov2_with_registers or vit, with the published model's way of preparing an image."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 16}
    sizes |= {"image_size": 64, "intermediate_size": 48} if family == "vit" else {"image_size": 96}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    cropping = {"image_processor_type": "BitImageProcessor", "size": {"shortest_edge": 256}}
    settings = SCALED | ({"size": 64} if family == "vit" else cropping)
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def make_whisper_tokenizer(folder):
    """With Whisper's special tokens in their order, and the settings that name them."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    languages = [f"<|{code}|>" for code in dict.fromkeys(language_codes().values())]
    tasks = ["<|translate|>", "<|transcribe|>", "<|startoflm|>", "<|startofprev|>", "<|nospeech|>"]
    special = ["<|endoftext|>", "<|startoftranscript|>", *languages, *tasks, "<|notimestamps|>"]
    tokenizer = Tokenizer.from_str(trained_bpe())
    tokenizer.add_special_tokens(special)
    tokenizer.save(str(folder / "tokenizer.json"))
    find, ends = tokenizer.token_to_id, ("bos_token", "eos_token", "pad_token")
    files = {
        "tokenizer_config": dict.fromkeys((*ends, "unk_token"), special[0])
        | {"tokenizer_class": "WhisperTokenizer", "extra_special_tokens": special},
        "preprocessor_config": {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 80},
        "generation_config": {f"{name}_id": find(special[0]) for name in ends}
        | {"decoder_start_token_id": find(special[1]), "no_timestamps_token_id": find(special[-1])}
        | {"is_multilingual": True, "lang_to_id": {token: find(token) for token in languages}}
        | {"task_to_id": {name: find(f"<|{name}|>") for name in ("transcribe", "translate")}}
        | {
            "suppress_tokens": [find("("), find("#")],
            "begin_suppress_tokens": [find("Ġ")],
            "max_length": 448,
        },
    }
    for name, settings in files.items():
        (folder / f"{name}.json").write_text(json.dumps(settings))
    return folder


def make_tiny_whisper(folder):
    """It takes every clip for German."""
    import torch
    from transformers import GenerationConfig, WhisperConfig, WhisperForConditionalGeneration

    folder = make_whisper_tokenizer(folder)
    generation = GenerationConfig.from_pretrained(folder)
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 64}
    config = WhisperConfig(
        d_model=64,
        vocab_size=generation.no_timestamps_token_id + 1,
        begin_suppress_tokens=None,
        **{f"{stack}_{name}": size for stack in ("encoder", "decoder") for name, size in sizes.items()},
        **{
            f"{name}_token_id": getattr(generation, f"{name}_token_id")
            for name in ("bos", "eos", "pad", "decoder_start")
        },
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = WhisperForConditionalGeneration(config)
        model.proj_out.weight.data[config.eos_token_id].normal_(std=0.02)  # As padding, it starts as zeros.
    model.model.decoder.layer_norm.weight.data *= 15  # Else its tied head could never make a token likely.
    start = torch.tensor([[config.decoder_start_token_id]])
    first = model.model(torch.zeros(1, 80, 3000), decoder_input_ids=start).last_hidden_state[0, 0].detach()
    german = model.proj_out.weight.data[generation.lang_to_id["<|de|>"]]
    german.copy_(first / first.norm() * german.norm())
    model.generation_config = generation
    model.save_pretrained(folder)
    return folder


def picture(colour="red", size=(48, 32), format="PNG", seed=0, **options):
    """The bytes of one colour with a little noise."""
    noise = numpy.random.default_rng(seed).integers(0, 255, (*size[::-1], 3), dtype=numpy.uint8)
    Image.blend(Image.new("RGB", size, colour), Image.fromarray(noise), 0.1).save(
        file := io.BytesIO(), format, **options
    )
    return file.getvalue()


def clip(pitch=440, seconds=0.3, rate=16_000, channels=1, format="WAV"):
    tone = 0.5 * numpy.sin(2 * numpy.pi * pitch * numpy.arange(round(seconds * rate)) / rate)
    soundfile.write(file := io.BytesIO(), numpy.stack([tone] * channels, axis=1), rate, format=format)
    return file.getvalue()


def voice_memo(seconds=1.0, format="ipod", **tags):
    """A tone in AAC: as M4A, or bare with the format adts."""
    import av

    tone = (0.5 * numpy.sin(2 * numpy.pi * 440 * numpy.arange(round(seconds * 44_100)) / 44_100)).astype(
        "float32"
    )
    frame = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
    frame.sample_rate = 44_100
    with av.open(file := io.BytesIO(), "w", format) as memo:
        memo.metadata.update(tags)
        stream = memo.add_stream("aac", 44_100, layout="mono")
        memo.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def as_csv(*lines):
    csv.writer(text := io.StringIO()).writerows(lines)
    return text.getvalue()


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return str(path)


def colour_folders(count=24, size=(48, 32)):
    return {f"{WORDS[n % 3]}/{n}.png": picture(WORDS[n % 3], size, seed=n) for n in range(count)}


def tones(count=24):
    lines = [(f"{n}.wav", f"the {WORDS[n % 3]} one is on") for n in range(count)]
    files = {f"{n}.wav": clip(300 * (1 + n % 3) + n) for n in range(count)}
    return files | {"metadata.csv": as_csv(("file_name", "transcription"), *lines)}
