# JSON extraction. Turn text into fields.
# From the checkout: lora-notebook build examples/presets/extraction.yaml -o extraction.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
model:
  id: Qwen/Qwen3-4B-Instruct-2507
data:
  source: notebook_builder/recipe/presets/sample-orders.jsonl
  needs_answers: true
quantization:
  mode: auto
