# Domain text. Learn from documents.
# From the checkout: lora-notebook build examples/presets/text.yaml -o text.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
model:
  id: Qwen/Qwen3-1.7B
data:
  source: notebook_builder/recipe/presets/sample-service-notes.jsonl
lora:
  r: 32
quantization:
  mode: auto
