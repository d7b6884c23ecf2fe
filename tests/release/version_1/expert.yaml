version: 1
method: sft
model:
  id: Qwen/Qwen3-1.7B
  revision: main
  attn_implementation: eager
  chat_template: auto
  enable_thinking: false
  padding_side: left
  pad_token: eos
data:
  source: tickets.csv
  config: ''
  split: auto
  max_rows: 20
  eval_source: ''
  eval_split: auto
  format: columns
  prompt_column: ticket
  response_column: team
  prompt_template: ''
  system_prompt: Name the team.
  train_on: last
  seed: 7
  read_in_notebook: false
  sheet: ''
  encoding: utf-8
  delimiter: ','
hardware:
  gpu: L4
quantization:
  mode: 4bit
  bnb_4bit_quant_type: fp4
  bnb_4bit_compute_dtype: float16
  bnb_4bit_use_double_quant: false
lora:
  r: 8
  lora_alpha: 8
  lora_dropout: 0.05
  target_modules:
  - q_proj
  - v_proj
  bias: none
  use_rslora: true
  use_dora: true
  modules_to_save:
  - norm
optimizer:
  learning_rate: 0.001
  optim: adamw_8bit
  weight_decay: 0.01
  adam_beta1: 0.9
  adam_beta2: 0.95
  adam_epsilon: 1.0e-08
training:
  num_train_epochs: 2.0
  max_steps: -1
  max_length: 256
  packing: false
  per_device_train_batch_size: 2
  gradient_accumulation_steps: 2
  activation_checkpointing: true
  lr_scheduler_type: cosine
  warmup_steps: 2.0
  max_grad_norm: 0.3
  logging_steps: 2
  save_strategy: steps
  save_steps: 5
  keep_best: true
  early_stopping_patience: 3
  time_limit_minutes: 90.0
output:
  output_dir: ticket-router
  storage: drive
  zip_adapter: true
  merge: true
  ollama: true
  push_to_hub: true
  hub_model_id: my-team/ticket-router
  hub_private_repo: true
  model_card: true
  report_to:
  - tensorboard
