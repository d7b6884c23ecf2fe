# Document Q&A. Answer questions about my documents.
# From the checkout: lora-notebook build examples/presets/questions.yaml -o questions.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
model:
  id: Qwen/Qwen3-4B-Instruct-2507
data:
  source: notebook_builder/recipe/presets/sample-manual.md
documents:
  learn: lookup
quantization:
  mode: auto
