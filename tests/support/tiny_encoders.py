"""Tiny random encoders of real architectures, made offline. All have one WordPiece vocabulary."""

import json
import string
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
ENCODERS = {
    "bert": SIZES,
    "roberta": SIZES | {"type_vocab_size": 1},
    "xlm-roberta": SIZES | {"type_vocab_size": 1},
    "mpnet": SIZES,
    "deberta-v2": SIZES | {"relative_attention": True, "position_biased_input": False, "type_vocab_size": 0},
    "distilbert": {"dim": 64, "n_layers": 2, "n_heads": 2, "hidden_dim": 64},
    "modernbert": SIZES | {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3},
    "electra": SIZES | {"embedding_size": 64},
}
SPECIAL = {"unk_token": "[UNK]", "pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
WORDS = "red green blue cheap dear the a is it very small large box ball and"


def make_encoder_tokenizer(folder, model_type, pooling=None):
    """With `pooling`, it is laid out as a sentence-embedding model. Imports neither torch nor transformers."""
    folder, letters = Path(folder), string.ascii_lowercase + string.digits + string.punctuation
    pieces = dict.fromkeys([*SPECIAL.values(), *WORDS.split(), *letters, *(f"##{each}" for each in letters)])
    tokenizer = Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.add_special_tokens(list(SPECIAL.values()))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.Lowercase(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    inputs = ["input_ids", "attention_mask", *["token_type_ids"] * (model_type in ("bert", "electra"))]
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": inputs, **SPECIAL}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if pooling:
        (folder / "1_Pooling").mkdir()
        modes = {"pooling_mode_mean_tokens": pooling == "mean", "pooling_mode_cls_token": pooling == "cls"}
        (folder / "1_Pooling/config.json").write_text(json.dumps(modes))
    return folder


def make_tiny_encoder(folder, model_type, pooling=None):
    import torch
    import transformers

    folder = make_encoder_tokenizer(folder, model_type, pooling)
    pieces = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    shape = ENCODERS[model_type] | {
        "vocab_size": len(pieces),
        "max_position_embeddings": 66,
        "pad_token_id": 1,
    }
    config = transformers.AutoConfig.for_model(model_type, initializer_range=0.05, **shape)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    return folder
