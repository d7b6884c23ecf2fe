"""Tiny random checkpoints of real architectures, made offline. `FAMILIES` lists the decoders.

Every tokenizer is a byte-level BPE, also where the real one is SentencePiece: what is the
family's own is its special tokens, its BOS habit and its chat template.
"""

import copy
import json
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from tokenizers.processors import TemplateProcessing

from tests.support.tiny_families import ALL_FAMILIES, FAMILIES, SEQ2SEQ_FAMILIES, SIZES

__all__ = [
    "FAMILIES",
    "SEQ2SEQ_FAMILIES",
    "chat_template",
    "fix_weights",
    "make_tiny_model",
    "make_tiny_tokenizer",
]

# Qwen's and Llama 3's way to split words, which transformers imposes on some Qwen checkpoints.
WORD_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CORPUS = """system\nuser\nassistant\nmodel\ntool\n\nYou are a helpful assistant. Answer the question.\n\n
What is the capital of France? The capital of France is Paris. How do I change my card?
Hello, how are you today? I am fine, thank you. Please write a short story about the weather.
My payment has not arrived and I would like to know when the money will be in my account.
Yes, that is right. No, this is wrong. Which one of these two answers is better, and why?
Translate the following text into English, then give a summary with the name and the number.
Cutting Knowledge Date: December. Today Date: reasoning, analysis, final, function, arguments.
{"name": "search", "arguments": {"query": "positive or negative review"}}
"""


@cache
def trained_bpe():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(WORD_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=544, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([CORPUS], trainer)
    return tokenizer.to_str()


def chat_template(family):
    template = ALL_FAMILIES[family].template
    if template and template.endswith(".jinja"):
        # Found without importing trl, which imports torch.
        return (Path(find_spec("trl").origin).parent / "chat_templates" / template).read_text("utf-8")
    return template


def make_tiny_tokenizer(folder, family):
    """Save the tokenizer, its template and generation_config.json. Imports neither torch nor transformers."""
    folder, facts = Path(folder), ALL_FAMILIES[family]
    folder.mkdir(parents=True, exist_ok=True)
    named = {"bos_token": facts.bos, "eos_token": facts.eos, "pad_token": facts.pad}
    special = dict.fromkeys(filter(None, [*named.values(), *facts.stops, *facts.special.split()]))

    tokenizer = Tokenizer.from_str(trained_bpe())
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in facts.added.split()])
    if facts.adds_bos:
        tokenizer.post_processor = TemplateProcessing(
            single=[facts.bos, "$A"],
            pair=[facts.bos, "$A", facts.bos, "$B"],
            special_tokens=[(facts.bos, tokenizer.token_to_id(facts.bos))],
        )
    if facts.adds_eos:
        tokenizer.post_processor = TemplateProcessing(
            single=["$A", facts.eos],
            pair=["$A", facts.eos, "$B", facts.eos],
            special_tokens=[(facts.eos, tokenizer.token_to_id(facts.eos))],
        )
    tokenizer.save(str(folder / "tokenizer.json"))

    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": (SIZES | facts.text)["max_position_embeddings"],
        "clean_up_tokenization_spaces": False,
        "unk_token": "<unk>" if "<unk>" in special else None,
        **named,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))
    if template := chat_template(family):
        (folder / "chat_template.jinja").write_text(template, "utf-8")

    generation = {f"{name}_id": tokenizer.token_to_id(token) for name, token in named.items() if token}
    if facts.stops:
        generation["eos_token_id"] = [tokenizer.token_to_id(token) for token in facts.stops]
    if family in SEQ2SEQ_FAMILIES:
        generation["decoder_start_token_id"] = generation["pad_token_id"]
    (folder / "generation_config.json").write_text(json.dumps(generation, indent=2))
    return folder


def make_tiny_model(folder, family):
    """Save a whole checkpoint in bf16: hidden size 64, two layers, the same weights every time."""
    import torch
    import transformers

    folder, facts = make_tiny_tokenizer(folder, family), ALL_FAMILIES[family]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # Like most real checkpoints, the embeddings have a few more rows than the tokenizer has tokens.
    vocab_size = (tokenizer.get_vocab_size() // 64 + 1) * 64
    seq2seq = family in SEQ2SEQ_FAMILIES
    settings = ({} if seq2seq else SIZES) | copy.deepcopy(facts.text)
    settings |= {"vocab_size": vocab_size, "tie_word_embeddings": facts.tied}
    for name in ("bos", "eos", "pad"):
        token = getattr(facts, name)
        settings[f"{name}_token_id"] = tokenizer.token_to_id(token) if token else None
    if facts.architecture.startswith(("Qwen", "Llama")):
        settings["pad_token_id"] = None  # as in their real configs: no embedding row is held at zero
    if seq2seq:
        settings["decoder_start_token_id"] = settings["pad_token_id"]
    if "hidden_size_per_layer_input" in settings:
        settings["vocab_size_per_layer_input"] = vocab_size
    if facts.vision:
        settings = {"text_config": settings, "vision_config": dict(facts.vision)}
        settings |= {key: tokenizer.token_to_id(token) for key, token in facts.media_tokens.items()}
        settings["tie_word_embeddings"] = facts.tied
        if facts.architecture.startswith(("Idefics", "SmolVLM")):
            settings["pad_token_id"] = settings["text_config"]["pad_token_id"]

    architecture = getattr(transformers, facts.architecture)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = architecture(architecture.config_class(**settings))
        if seq2seq and not facts.tied:  # transformers ties every new T5; Flan-T5's files hold their own head
            model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 8)
            model.config.tie_word_embeddings = False
    model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    model.to(torch.bfloat16).save_pretrained(folder)
    return folder


def fix_weights(folder):
    """Weights that no later release of torch or transformers draws differently, for adapters that are kept."""
    import zlib

    import numpy
    import torch
    from safetensors.torch import load, save_file

    weights = load((file := Path(folder, "model.safetensors")).read_bytes())
    for name, weight in weights.items():
        if weight.ndim > 1:
            values = numpy.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.1, weight.shape)
            weights[name] = torch.from_numpy(values).to(weight.dtype)
    save_file(weights, file, metadata={"format": "pt"})
    return folder
