"""The code in a model card. It needs only the public libraries, and holds none of the rows."""

import ast
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..io.rows import usual_system_prompt
from ..io.targets import Targets
from ..io.types import Row
from ..train.base_settings import quantization_argument
from ..train.heads import head_arguments, pool_by_mean

GENERATE = """output = model.generate(**inputs.to(model.device){limit})
print(tokenizer.decode({written}, skip_special_tokens=True))"""
NEW_TOKENS = 'output[0, inputs["input_ids"].shape[1] :]'
PAD_TOKEN = "base.config.get_text_config().pad_token_id = tokenizer.pad_token_id"
DECODING = "base.generation_config = GenerationConfig.from_pretrained(adapter)  # Stop tokens and decoding."
READINGS = {
    "single_label_classification": "base.config.id2label[int(outputs.argmax())], float(outputs.softmax(0).max())",
    "multi_label_classification": "[name for at, name in base.config.id2label.items() if outputs[at] > 0]",
    "regression": "float(outputs)",
}


@dataclass
class CardCode:
    """Writes the code that loads an adapter and uses it. `repository` is where the adapter is published."""

    adapter: Path
    loader: str
    model_id: str
    revision: str
    repository: str = ""
    model_kwargs: Mapping[str, object] = field(default_factory=dict)

    def for_chat(self, rows: list[Row], system_prompt: str, template_kwargs: Mapping[str, object]) -> str:
        if "text" in rows[0]:
            return self.for_text()
        messages = [*opening_for(rows, system_prompt), {"role": "user", "content": "Hello"}]
        inputs = f'messages, add_generation_prompt=True, return_tensors="pt", **{template_kwargs!r}'
        use = [f"messages = {messages!r}", f"inputs = tokenizer.apply_chat_template({inputs})"]
        return self.assemble([*use, self.generating(NEW_TOKENS)])

    def for_text(self, encoder_decoder: bool = False) -> str:
        written = "output[0]" if encoder_decoder else NEW_TOKENS
        return self.assemble(['inputs = tokenizer("Once", return_tensors="pt")', self.generating(written)])

    def for_images(
        self, rows: list[Row], system_prompt: str, prompt: str, template_kwargs: Mapping[str, object]
    ) -> str:
        messages: list[dict[str, object]] = [
            {"role": "system", "content": [{"type": "text", "text": message["content"]}]}
            for message in opening_for(rows, system_prompt)
        ]
        asked = [{"type": "image", "path": "picture.jpg"}, {"type": "text", "text": prompt}]
        options = 'add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"'
        options += f", **{template_kwargs!r}"
        use = [
            f"messages = {[*messages, {'role': 'user', 'content': asked}]!r}",
            f"inputs = AutoProcessor.from_pretrained(adapter).apply_chat_template(\n    messages, {options}\n)",
        ]
        return self.assemble([*use, self.generating(NEW_TOKENS)])

    def for_speech(self) -> str:
        parts = "model.get_base_model(), tokenizer=tokenizer, feature_extractor=extractor"
        return self.assemble(
            [
                "extractor = AutoFeatureExtractor.from_pretrained(adapter)",
                f'transcribe = pipeline("automatic-speech-recognition", {parts})',
                'print(transcribe("clip.wav")["text"])',
            ]
        )

    def for_scores(self, rows: list[Row], system_prompt: str, template_kwargs: Mapping[str, object]) -> str:
        exchange = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
        use = [
            f"messages = {[*opening_for(rows, system_prompt), *exchange]!r}",
            f'inputs = tokenizer.apply_chat_template(messages, return_tensors="pt", **{template_kwargs!r})',
            "print(model(**inputs.to(model.device)).logits.item())",
        ]
        return self.assemble(use, ", num_labels=1", PAD_TOKEN)

    def for_classifier(self, targets: Targets, pairs: bool) -> str:
        texts = '"A text", "A second text"' if pairs else '"A text"'
        return self.for_head(targets, f'tokenizer({texts}, truncation=True, return_tensors="pt")', PAD_TOKEN)

    def for_image_classifier(self, targets: Targets) -> str:
        inputs = 'AutoImageProcessor.from_pretrained(adapter)(load_image("picture.jpg"), return_tensors="pt")'
        return "from transformers.image_utils import load_image\n" + self.for_head(targets, inputs, "")

    def for_head(self, targets: Targets, inputs: str, prepare: str) -> str:
        head = json.loads((self.adapter / "head.json").read_bytes())
        use = [f"inputs = {inputs}", "outputs = model(**inputs.to(model.device)).logits[0]"]
        if "offsets" in head:
            use.append(
                f"outputs = outputs + outputs.new_tensor({head['offsets']!r})  # The fitted threshold."
            )
        reading = READINGS[targets.problem_type]
        if head.get("at_least_one"):
            reading += " or [base.config.id2label[int(outputs.argmax())]]"
        use.append(f"print({reading})")
        arguments = f", ignore_mismatched_sizes=True, **{head_arguments(targets)!r}"
        return self.assemble(use, arguments, f"{prepare}\n{pooling_code(head)}")

    def generating(self, written: str) -> str:
        has_limit = "max_new_tokens" in (self.adapter / "generation_config.json").read_text(encoding="utf-8")
        return GENERATE.format(limit="" if has_limit else ", max_new_tokens=256", written=written)

    def assemble(self, use: list[str], arguments: str = "", prepare: str = DECODING) -> str:
        arguments = quantization_argument(self.adapter) + arguments
        if self.model_kwargs:
            arguments += f", **{self.model_kwargs!r}"
        source = f'{self.model_id!r}, revision={self.revision!r}, device_map="auto"'
        lines = [
            f"adapter = {self.repository or str(self.adapter)!r}",
            *["tokenizer = AutoTokenizer.from_pretrained(adapter)"] * ("tokenizer" in "".join(use)),
            f"base = {self.loader}.from_pretrained({source}{arguments})",
            prepare,
            "model = PeftModel.from_pretrained(base, adapter)\n",
        ]
        code = "\n".join([*lines, *use])
        names = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
        imported = sorted(
            name for name in names if name.startswith(("Auto", "Bits", "Generation", "pipeline"))
        )
        return f"from peft import PeftModel\nfrom transformers import {', '.join(imported)}\n\n{code}"


def opening_for(rows: list[Row], system_prompt: str) -> list[dict[str, str]]:
    """Rows are never published, so a system message that came with them is only mentioned."""
    system = system_prompt or ("(the system message of the rows)" if usual_system_prompt(rows) else "")
    return [{"role": "system", "content": system}] if system else []


def pooling_code(head: Mapping[str, object]) -> str:
    if head["pooling"] != "mean":
        return ""
    if head["model_type"] == "modernbert":
        return 'base.config.classifier_pooling = "mean"'
    function = ast.parse(inspect.getsource(pool_by_mean))
    for node in ast.walk(function):  # The card does not import their types.
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"\nimport torch\n\n{ast.unparse(function)}\n\npool_by_mean(base)"
