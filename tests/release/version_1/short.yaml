version: 1
model: {id: HuggingFaceTB/SmolLM2-135M-Instruct}
data:
  source: tickets.csv
  prompt_column: ticket
  response_column: team
  system_prompt: Name the team.
optimizer: {learning_rate: 1e-3}
training: {num_train_epochs: 2}
output: {output_dir: ticket-router}
