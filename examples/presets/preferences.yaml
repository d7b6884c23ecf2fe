# Preferences. Favour the better of two answers.
# From the checkout: lora-notebook build examples/presets/preferences.yaml -o preferences.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
method: dpo
model:
  id: Qwen/Qwen2.5-1.5B-Instruct
data:
  source: notebook_builder/recipe/presets/sample-preferences.jsonl
quantization:
  mode: auto
