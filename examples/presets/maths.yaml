# Maths reasoning. Reward the right final number.
# From the checkout: lora-notebook build examples/presets/maths.yaml -o maths.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
method: grpo
data:
  source: openai/gsm8k
  system_prompt: 'Work through the problem in short steps. End with: The answer is <number>.'
generation:
  max_completion_length: 384
quantization:
  mode: auto
