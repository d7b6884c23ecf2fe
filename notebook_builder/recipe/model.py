"""The options that say which model is trained, and how it is loaded."""

from typing import Literal

from .inputs import MEDIUM_MODEL, SMALL_MODEL
from .mappings import Literals
from .methods import WITH_CHATS
from .option import PLACE, Auto, Section, option


class ModelOptions(Section):
    group = "model"

    id: str = option(
        "Qwen/Qwen3-8B",
        "Model",
        "A model from the list or any Hub id; on your own machine, also a folder. "
        "Smaller models train faster, and often do as well on a narrow task. To classify or embed, auto takes a small "
        "encoder for the rows' language. auto-images takes an image classifier where the images have labels, and "
        "a vision model where they have other answers.",
        pattern=(PLACE, "a Hub id such as Qwen/Qwen3-8B, or a folder"),
        by_method={
            "dpo": MEDIUM_MODEL,
            "kto": MEDIUM_MODEL,
            "grpo": SMALL_MODEL,
            "rloo": SMALL_MODEL,
            "reward": SMALL_MODEL,
            "classify": "auto",
            "embed": "auto",
        },
    )
    adapter: str = option(
        "",
        "Start from an adapter",
        "An earlier run's adapter for this model, as a Hub id, a folder or its results.zip. It is trained "
        "further, and is the reference that preference and reinforcement training stay close to.",
        pattern=(f"|{PLACE}", "a Hub id, a folder or a zip file"),
    )
    revision: str = option(
        "main",
        "Revision",
        "A branch, tag or commit. Name a commit to get the same weights when you run again months later.",
        expert=True,
        pattern=(r"[\w][\w./-]{0,199}", "a branch, tag or commit such as main"),
    )
    attn_implementation: Literal["auto", "sdpa", "eager", "flash_attention_2"] = option(
        "auto",
        "Attention",
        "auto takes sdpa, or eager for a model that needs it. FlashAttention needs an L4 or newer.",
        expert=True,
    )
    chat_template: Literal["auto", "chatml", "none"] = option(
        "auto",
        "Chat template",
        "auto keeps the model's own, and gives ChatML to a model that has none. Choose chatml for a base "
        "model that ships a template it was never trained on. With none, the answer simply continues the prompt.",
        expert=True,
        methods=WITH_CHATS,
    )
    enable_thinking: bool | Auto = option(
        "auto",
        "Thinking",
        "For models that can reason before they answer, such as Qwen3. auto turns it on when your answers hold "
        "that reasoning. Turn it on for rewards to shape it. Training and the later prompts use the same setting.",
        expert=True,
        methods=WITH_CHATS,
    )
    padding_side: Literal["right", "left"] = option(
        "right",
        "Padding side",
        "Saved with the tokenizer, for your own batches later. TRL always pads training batches on the "
        "right, and the notebook pads on the left when it generates.",
        expert=True,
    )
    pad_token: Literal["auto", "eos"] = option(
        "auto",
        "Pad token",
        "auto keeps the tokenizer's own and falls back to its end token; eos always uses the end token. "
        "It is saved with the tokenizer. The stop token is trained either way.",
        expert=True,
    )
    tokenizer: str = option(
        "",
        "Tokenizer",
        "Another model's tokenizer and chat template, with the same vocabulary. Left empty, the model's own.",
        expert=True,
        pattern=(f"|{PLACE}", "a Hub id or a folder"),
    )
    tokenizer_kwargs: dict = option(
        Literals(),
        "Tokenizer arguments",
        "For the tokenizer's from_pretrained, such as an eos_token or a chat_template of your own.",
        expert=True,
        needs_consent=True,
    )
    model_init_kwargs: dict = option(
        Literals(),
        "Model arguments",
        "For the model's from_pretrained, to change its config, as in {attention_dropout: 0.1}.",
        expert=True,
        needs_consent=True,
    )
