# Classifier. Label rows of a spreadsheet.
# From the checkout: lora-notebook build examples/presets/classifier.yaml -o classifier.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
method: classify
data:
  source: notebook_builder/recipe/presets/sample-tickets.csv
  prompt_column: message
  response_column: team
