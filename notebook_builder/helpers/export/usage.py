"""The code on a model card that loads the adapter and uses it."""

from collections.abc import Mapping

GENERATING = """from peft import PeftModel
from transformers import {loader}, AutoTokenizer, GenerationConfig

adapter = {adapter!r}
tokenizer = AutoTokenizer.from_pretrained(adapter)
base = {loader}.from_pretrained({base!r}, revision={revision!r}, device_map="auto")
base.generation_config = GenerationConfig.from_pretrained(adapter)  # Holds the stop tokens.
model = PeftModel.from_pretrained(base, adapter)

{inputs}
output = model.generate(**inputs.to(model.device), max_new_tokens=100)
print(tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))"""
# An encoder-decoder model's output does not repeat the prompt.
DECODING = GENERATING.replace('output[0, inputs["input_ids"].shape[1] :]', "output[0]")
SCORING = """from peft import PeftModel
from transformers import {loader}, AutoTokenizer

adapter = {adapter!r}
tokenizer = AutoTokenizer.from_pretrained(adapter)
base = {loader}.from_pretrained({base!r}, revision={revision!r}, num_labels=1, device_map="auto")
base.config.get_text_config().pad_token_id = tokenizer.pad_token_id
model = PeftModel.from_pretrained(base, adapter)

{inputs}
print(model(**inputs.to(model.device)).logits.item())"""
TEXT_INPUTS = 'inputs = tokenizer("Once", return_tensors="pt")'


def chat_inputs(system_prompt: str, has_system: bool, options: Mapping[str, object], answer: str = "") -> str:
    """A system message that came with the rows is only mentioned, since rows are never published."""
    note = "(the system message of the training data)" if has_system else ""
    turns = {"system": system_prompt or note, "user": "Hello", "assistant": answer}
    messages = [{"role": role, "content": text} for role, text in turns.items() if text]
    arguments = {"add_generation_prompt": not answer, "return_tensors": "pt", **options}
    return f"messages = {messages!r}\ninputs = tokenizer.apply_chat_template(messages, **{arguments!r})"
