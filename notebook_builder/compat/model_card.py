"""The released `helpers.model_card`.

Today's card takes its text from the task's template and needs torch, so the released one is still written here.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from huggingface_hub import ModelCard, ModelCardData, hf_hub_download

from .measures import Report


class About(TypedDict):
    base_model: str
    revision: str
    datasets: list[str]
    rows: int
    method: str
    loader: str


class Chat(TypedDict):
    system_prompt: str
    has_system: bool
    template_kwargs: dict[str, object]


def write_model_card(
    folder: Path,
    adapter: str,
    about: About,
    settings: Mapping[str, object],
    report: Report,
    chat: Chat | None,
) -> None:
    """`chat` is None without a template."""
    base = about["base_model"]
    licence = _licence_of(base, about["revision"])
    header = ModelCardData(
        base_model=None if Path(base).is_dir() else base,
        datasets=about["datasets"],
        license=licence.get("license"),
        license_name=licence.get("license_name"),
        license_link=licence.get("license_link"),
        library_name="peft",
        pipeline_tag="text-classification" if about["method"] == "reward" else "text-generation",
        tags=["lora", about["method"], "trl"],
    )
    results = [
        f"| {name} | {report['before'].get(name):.3f} | {report['after'].get(name):.3f} |"
        for name in ("loss", "accuracy", "reward_accuracy", "reward", "exact_match", "stop_rate")
        if report["after"].get(name) is not None
    ]
    data = ", ".join(map(_as_code, about["datasets"])) or "a data set of its author's own"
    sections = [
        f"---\n{header.to_yaml()}\n---",
        f"# {_as_code(Path(adapter).name if Path(adapter).name != 'adapter' else folder.name)}",
        f"A LoRA adapter for {_as_code(base)}, trained with {about['method']} for {report['steps']:,} steps on "
        f"{about['rows']:,} rows of {data}. "
        f"The base model's licence ({licence.get('license', 'see its page')}) and the data's terms apply.",
        "## Results on held-out rows",
        "\n".join(["| | Before | After |", "|---|---|---|", *results])
        if results
        else "No rows were held out.",
        "## Use",
        _fenced("python", _usage(adapter, about, chat)),
        "## Recipe",
        _fenced("json", json.dumps({**settings, "versions": report["versions"]}, indent=2, default=str)),
    ]
    for place in (folder, folder / "adapter"):
        (place / "README.md").write_text("\n\n".join(sections) + "\n", encoding="utf-8")


def _licence_of(base: str, revision: str) -> dict[str, str]:
    try:
        card = (
            Path(base, "README.md")
            if Path(base).is_dir()
            else hf_hub_download(base, "README.md", revision=revision)
        )
        return ModelCard.load(card).data.to_dict()
    except Exception:  # No card, or the Hub is out of reach: not worth the run.
        return {}


def _usage(adapter: str, about: About, chat: Chat | None) -> str:
    loader, scores = about["loader"], about["method"] == "reward"
    inputs = 'inputs = tokenizer("Once", return_tensors="pt")'
    if chat is not None:
        system = [{"role": "system", "content": chat["system_prompt"]}] if chat["system_prompt"] else []
        messages = [
            *system,
            {"role": "user", "content": "Hello"},
            *[{"role": "assistant", "content": "Hi"}] * scores,
        ]
        options = {"add_generation_prompt": not scores, "return_tensors": "pt", **chat["template_kwargs"]}
        hidden = "# It was trained with a system message from its data. Put that first.\n"
        inputs = hidden * (chat["has_system"] and not system) + (
            f"messages = {messages!r}\n"
            f"inputs = tokenizer.apply_chat_template(messages, {', '.join(f'{k}={v!r}' for k, v in options.items())})"
        )
    answer = "output[0]" if "Seq2Seq" in loader else 'output[0, inputs["input_ids"].shape[1] :]'
    prepare = "base.generation_config = GenerationConfig.from_pretrained(adapter)  # Holds the stop tokens."
    use = (
        "output = model.generate(**inputs.to(model.device), max_new_tokens=100)\n"
        f"print(tokenizer.decode({answer}, skip_special_tokens=True))"
    )
    if scores:
        prepare = "base.config.get_text_config().pad_token_id = tokenizer.pad_token_id"
        use = "print(model(**inputs.to(model.device)).logits.item())"
    place = f"{about['base_model']!r}, revision={about['revision']!r}{', num_labels=1' * scores}"
    return f"""from peft import PeftModel
from transformers import {loader}, AutoTokenizer{", GenerationConfig" * (not scores)}

adapter = {adapter!r}
tokenizer = AutoTokenizer.from_pretrained(adapter)
base = {loader}.from_pretrained({place}, device_map="auto")
{prepare}
model = PeftModel.from_pretrained(base, adapter)

{inputs}
{use}"""


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, *(len(run) + 1 for run in re.findall("`*", text)))


def _as_code(text: str) -> str:
    return f"{_backticks(text, 1)} {text} {_backticks(text, 1)}"


def _fenced(language: str, text: str) -> str:
    return f"{_backticks(text, 3)}{language}\n{text}\n{_backticks(text, 3)}"
