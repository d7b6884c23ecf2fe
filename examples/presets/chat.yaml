# Chat assistant. Answer in your style.
# From the checkout: lora-notebook build examples/presets/chat.yaml -o chat.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
data:
  needs_answers: true
