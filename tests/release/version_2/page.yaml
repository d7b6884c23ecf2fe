version: 1
goal: extraction
method: sft
data:
  system_prompt: Answer in JSON. 日本語も。
lora:
  r: 8
training:
  packing: false

# From the goal and the method. To set one yourself, take its # away.
# model.id: Qwen/Qwen3-4B-Instruct-2507
# data.source: sample-orders.jsonl
# hardware.gpu: T4
# quantization.mode: 4bit
# optimizer.learning_rate: auto
