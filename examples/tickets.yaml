# Routes support tickets to a team. Small enough for a CPU. The rows are model-written and model-labelled.
# From the checkout: lora-notebook build examples/tickets.yaml -o tickets.ipynb
version: 1
model: {id: HuggingFaceTB/SmolLM2-135M-Instruct}
data:
  source: examples/tickets.csv
  prompt_column: ticket
  response_column: team
  system_prompt: Name the team.
optimizer: {learning_rate: 1e-3}
training: {num_train_epochs: 2}
output: {output_dir: ticket-router}
