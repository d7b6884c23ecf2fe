# Tool calling. Call your functions.
# From the checkout: lora-notebook build examples/presets/tools.yaml -o tools.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
model:
  id: Qwen/Qwen3-4B-Instruct-2507
data:
  source: notebook_builder/recipe/presets/sample-tool-calls.jsonl
  needs_answers: true
quantization:
  mode: auto
