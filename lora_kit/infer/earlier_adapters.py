"""The config of an adapter that has none, as far as its other files and its model card give it."""

import ast
import json
import re
from pathlib import Path

from .config import PredictorConfig

LEFT_OUT = ("(the system message of the rows)", "(the prompt of the rows)")  # In a card, in their place.


def name_predictor(adapter: Path, task_type: str | None) -> str:
    if (adapter / "head.json").exists():
        return "ClassificationPredictor"
    if any(adapter.glob("*processor_config.json")):
        return "ImagePredictor" if task_type else "SpeechPredictor"
    return {"SEQ_CLS": "RewardPredictor", "SEQ_2_SEQ_LM": "Seq2SeqPredictor"}.get(
        task_type or "", "TextPredictor"
    )


def literal_in(card: str, pattern: str) -> object:
    """A value in the card's code, which is read and never run."""
    return ast.literal_eval(found[1]) if (found := re.search(pattern, card, re.MULTILINE)) else None


def prompts_in(card: str) -> dict[str, str]:
    """By role, the text of the messages that the card's code sends."""
    texts = {}
    for message in literal_in(card, r"^messages = (\[.*\])$") or ():  # type: ignore[attr-defined]
        content = message["content"]
        texts[message["role"]] = content if isinstance(content, str) else content[-1]["text"]
    return texts


def infer_config(adapter: Path) -> PredictorConfig:
    lora = json.loads((adapter / "adapter_config.json").read_bytes())
    card = file.read_text(encoding="utf-8") if (file := adapter / "README.md").exists() else ""
    recipe = (
        json.loads(found[1]) if (found := re.search(r"## Recipe\s+```json\n(.*)\n```", card, re.S)) else {}
    )
    revision = literal_in(card, r"\.from_pretrained\(.*, revision=('.*?')") or lora.get("revision")
    options = literal_in(card, r"apply_chat_template\(\s*messages, .*\*\*(\{.*\})")
    known = {role: text for role, text in prompts_in(card).items() if text not in LEFT_OUT}
    name = name_predictor(adapter, lora.get("task_type"))
    config = PredictorConfig(
        name,
        lora["base_model_name_or_path"],
        revision and str(revision),
        quantization=recipe.get("quantization") or {},
        pairs='"A second text"' in card or name == "RewardPredictor",
        system_prompt=known.get("system", ""),
        template_kwargs=options if isinstance(options, dict) else {},
        do_sample=False,
        resolution=recipe.get("resolution"),
    )
    config.max_length = recipe.get("training", {}).get("max_length") or config.max_length
    if name == "ImagePredictor":
        config.image_prompt = known.get("user")
    if name == "Seq2SeqPredictor":
        config.template_kwargs = None
    elif 'tokenizer("Once"' in card:  # It was trained on plain text.
        config.template_kwargs, config.greedy = None, False
    elif re.search(r"^- (dpo|kto|grpo|rloo)$", card, re.MULTILINE):
        config.greedy = False
    return config
