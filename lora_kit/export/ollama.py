"""Prepare a merged model for Ollama, with the prompt format and the stop tokens that it was trained with."""

import json
import os
import re
import shutil
import warnings
from pathlib import Path

from jinja2 import TemplateError

from ..tokens.encoders import with_training_day
from .prompt_format import ChatTokenizer, TemplateOptions, template_as_trained

# How each model_type gets into Ollama: as the file from write_gguf, or through Ollama's own converter.
OLLAMA_ROUTES = {
    "llama": "gguf",
    "mistral": "gguf",
    "qwen2": "gguf",
    "qwen3": "gguf",
    "gemma2": "gguf",
    "gemma3": "gguf",
    "gemma3_text": "gguf",
    "phi3": "gguf",
    "olmo2": "gguf",
    "smollm3": "gguf",
    "granite": "gguf",
    "granitemoehybrid": "gguf",
    "qwen3_5": "safetensors",
    "gemma4": "safetensors",
    "lfm2": "safetensors",
}
OLLAMA_SYSTEM_MARK = "SYSTEM7f3a"
OLLAMA_TURN_MARK = "TURN7f3a"


def text_between_turns(
    tokenizer: ChatTokenizer, system: str | None, turns: int, options: TemplateOptions
) -> list[str]:
    """What the chat template writes before, between and after the messages of a conversation."""
    chat = [{"role": ("user", "assistant")[n % 2], "content": OLLAMA_TURN_MARK} for n in range(turns)]

    def render(messages: list[dict[str, str]]) -> str:
        template = with_training_day(tokenizer.get_chat_template())
        return tokenizer.apply_chat_template(
            messages, chat_template=template, tokenize=False, add_generation_prompt=True, **options
        )

    text = render(chat)
    if system:
        try:
            with_system = render([{"role": "system", "content": system}, *chat])
        except TemplateError:
            with_system = text
        # Where a template has no system role, the system prompt opens the first message.
        opened = text.replace(OLLAMA_TURN_MARK, f"{system}\n\n{OLLAMA_TURN_MARK}", 1)
        text = opened if with_system == text else with_system
    # Some special tokens (Phi-3's) swallow the white space beside them. Ollama's do not.
    for token in tokenizer.added_tokens_decoder.values():
        if (token.lstrip or token.rstrip) and token.content in text:
            pattern = r"\s*" * token.lstrip + f"({re.escape(token.content)})" + r"\s*" * token.rstrip
            text = re.sub(pattern, r"\1", text)
    gaps = text.split(OLLAMA_TURN_MARK)
    if len(gaps) != turns + 1:
        raise ValueError(
            "This chat template drops or repeats messages, so it cannot be translated for Ollama. "
            "Write the Modelfile's TEMPLATE by hand."
        )
    return gaps


def go_template_text(text: str) -> str:
    """Text as escaped Go strings, so that nothing in it can act on the template or the Modelfile."""

    def quote(part: str) -> str:
        quoted = json.dumps(part, ensure_ascii=False)
        # Ollama drops some characters from a Modelfile, such as the joiner inside an emoji.
        return re.sub(r"[^ -~\w]", lambda found: f"\\U{ord(found[0]):08x}", quoted)

    parts = ["{{ " + quote(part) + " }}" if part else "" for part in text.split(OLLAMA_SYSTEM_MARK)]
    return "{{ $.System }}".join(parts)


def derive_ollama_template(
    tokenizer: ChatTokenizer, system_prompt: str | None, options: TemplateOptions
) -> str:
    """Translate the Jinja chat template to Ollama's Go syntax, by watching what it writes around messages."""
    if not tokenizer.chat_template:
        adds_bos = tokenizer.encode("a")[0] == tokenizer.bos_token_id
        return go_template_text(tokenizer.bos_token if adds_bos else "") + "{{ .Prompt }}{{ .Response }}"

    def pieces(system: str | None) -> dict[str, str]:
        alone, short, usual, long = (text_between_turns(tokenizer, system, n, options) for n in (1, 3, 5, 7))
        start, answer, question, _, last_question, end = usual
        predicted = [[start, *[answer, question] * n, answer, last_question, end] for n in (0, 1, 2)]
        if [short, usual, long] != predicted or alone[1] != end:
            warnings.warn(
                "This chat template changes from turn to turn in a way that the Modelfile does not follow. "
                "A single question is formatted as in training; longer chats differ a little.",
                stacklevel=2,
            )
        found = {"only": alone[0], "start": start, "answer": answer, "end": alone[1]}
        found |= {"question": question, "last_question": last_question}
        return {name: go_template_text(text) for name, text in found.items()}

    def either(condition: str, then: str, otherwise: str) -> str:
        branches = "{{ if " + condition + " }}" + then + "{{ else }}" + otherwise + "{{ end }}"
        return then if then == otherwise else branches

    # A system message in the request replaces the system prompt used in training.
    given, trained = pieces(OLLAMA_SYSTEM_MARK), pieces(system_prompt)
    piece = {name: either("$.System", given[name], trained[name]) for name in trained}
    question = either("$last", piece["last_question"], piece["question"])
    lines = [
        "{{- $answered := false }}" + either("le (len .Messages) 2", piece["only"], piece["start"]),
        "{{- range $index, $_ := .Messages }}",
        "{{- $last := eq (len (slice $.Messages $index)) 1 }}",
        '{{- if eq .Role "user" }}{{ if $answered }}' + question + "{{ end }}{{ .Content }}",
        "{{- if $last }}" + piece["end"] + "{{ end }}",
        '{{- else if eq .Role "assistant" }}' + either("$last", piece["end"], piece["answer"]),
        "{{- .Content }}{{ $answered = true }}",
        "{{- end }}",
        "{{- end }}",
    ]
    return "\n".join(lines)


def ollama_parameters(model_dir: Path, tokenizer: ChatTokenizer) -> list[str]:
    """Stop and sample as transformers would. Ollama's defaults add randomness and punish repeated words."""
    file = model_dir / "generation_config.json"
    generation = json.loads(file.read_bytes()) if file.exists() else {}
    stop_ids = generation.get("eos_token_id") or []
    stop_ids = [tokenizer.eos_token_id, *([stop_ids] if isinstance(stop_ids, int) else stop_ids)]
    stops = [stop for stop in dict.fromkeys(tokenizer.convert_ids_to_tokens(stop_ids)) if stop]
    values = {"temperature": 0, "repeat_penalty": generation.get("repetition_penalty") or 1}
    if generation.get("do_sample"):
        defaults = {"temperature": 1, "top_k": 50, "top_p": 1}
        values |= {name: generation.get(name) or default for name, default in defaults.items()}
    return [f'PARAMETER stop "{stop}"' for stop in stops if stop.isprintable()] + [
        f"PARAMETER {name} {value:g}" for name, value in values.items()
    ]


def link_for_ollama(model_dir: Path, ollama_dir: Path, chat_template: str = "") -> None:
    """Lay out the model for Ollama's own converter."""
    config = json.loads((model_dir / "config.json").read_bytes())
    if config["model_type"] in ("gemma4", "lfm2") and config.get("tie_word_embeddings") is False:
        raise ValueError(
            "Training set this model's output layer apart from its embeddings, and Ollama would ignore it. "
            "To run it in Ollama, train without lm_head and embed_tokens."
        )
    for stale in ollama_dir.glob("model*.safetensors"):
        stale.unlink()
    for file in model_dir.glob("model*.safetensors"):
        try:
            (ollama_dir / file.name).hardlink_to(file.resolve())  # Ollama refuses symbolic links.
        except OSError:  # Google Drive has no links.
            shutil.copyfile(file, ollama_dir / file.name)
    for file in model_dir.glob("*.json"):
        shutil.copyfile(file, ollama_dir / file.name)
    # The converter reads Gemma 4's larger head size only under its first name.
    for layer in (config.get("text_config", {}).get("per_layer_config") or {}).values():
        config["text_config"].setdefault("global_head_dim", layer.get("head_dim"))
    (ollama_dir / "config.json").write_text(json.dumps(config, indent=2))
    settings = json.loads((model_dir / "tokenizer_config.json").read_bytes())
    settings["add_bos_token"] = False  # The template writes it, as it did in training.
    if chat_template:  # Ollama looks in one place or the other, by its version.
        settings["chat_template"] = chat_template
        (ollama_dir / "chat_template.jinja").write_text(chat_template, encoding="utf-8")
    (ollama_dir / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))


def modelfile_system_lines(system_prompt: str | None) -> list[str]:
    """For a model that Ollama may format with code of its own, which reads neither template."""
    if not system_prompt:
        return []
    # A Modelfile has no way to escape these.
    if '"""' in system_prompt or not re.sub(r"\n|\t", "", system_prompt).isprintable():
        warnings.warn("A Modelfile cannot hold this system prompt. Send it with each request.", stacklevel=2)
        return []
    return [f'SYSTEM """{system_prompt}"""']


def gemma4_prompt_lines(
    tokenizer: ChatTokenizer, system_prompt: str | None, thinking: bool = False
) -> list[str]:
    """Ollama formats Gemma 4's prompts with code of its own, and ignores any TEMPLATE."""
    if "<|turn>" not in str(tokenizer.chat_template):
        raise ValueError(
            "Ollama uses Gemma 4's own chat format, and this model was trained with another. "
            "Fine-tune an instruction-tuned (-it) Gemma 4 to run it in Ollama."
        )
    # Ollama turns thinking on whenever the model's parser can read it.
    parser = "gemma4" if thinking else "gemma4-no-thinking"
    return [f"PARSER {parser}", *modelfile_system_lines(system_prompt)]


def write_ollama_folder(
    model_dir: str | Path,
    ollama_dir: str | Path,
    tokenizer: ChatTokenizer,
    system_prompt: str | None,
    template_kwargs: TemplateOptions | None,
    gguf_file: Path | None = None,
) -> str:
    """Write the Modelfile for `gguf_file` (what write_gguf returned), or else for the merged model itself.

    Returns the command that imports it, to be run inside `ollama_dir` wherever that is copied to.
    """
    model_dir, ollama_dir = Path(model_dir), Path(ollama_dir)
    model_type = json.loads((model_dir / "config.json").read_bytes())["model_type"]
    if gguf_file is None and OLLAMA_ROUTES.get(model_type) != "safetensors":
        raise ValueError(
            f"This {model_type} model gets into Ollama only as a GGUF file, and none was written. Convert "
            f"{model_dir} with llama.cpp's convert_hf_to_gguf.py and pass the result as gguf_file."
        )
    if ollama_dir.resolve() == model_dir.resolve():
        raise ValueError(f"{ollama_dir} is the model's own folder. Choose another one for Ollama's files.")
    options = template_kwargs or {}
    if model_type == "gemma4":
        prompt = gemma4_prompt_lines(tokenizer, system_prompt, bool(options.get("enable_thinking")))
    else:
        prompt = [f'TEMPLATE """{derive_ollama_template(tokenizer, system_prompt, options)}"""']
        if gguf_file is None:
            prompt += modelfile_system_lines(system_prompt)
    ollama_dir.mkdir(parents=True, exist_ok=True)
    if gguf_file is None:
        link_for_ollama(model_dir, ollama_dir, template_as_trained(tokenizer, system_prompt, options))
    source = f"./{os.path.relpath(gguf_file, ollama_dir)}" if gguf_file else "."
    lines = [f'FROM "{source}"', *prompt, *ollama_parameters(model_dir, tokenizer)]
    (ollama_dir / "Modelfile").write_text("\n".join(lines) + "\n", encoding="utf-8")

    name = re.sub(r"[^a-z0-9]+", "-", ollama_dir.resolve().parent.name.lower())[:60].strip("-")
    return f"ollama create {name or 'fine-tuned'} -f Modelfile" + ("" if gguf_file else " -q q8_0")
