# Search. Find the passage that answers a query.
# From the checkout: lora-notebook build examples/presets/search.yaml -o search.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
method: embed
data:
  source: notebook_builder/recipe/presets/sample-faq.csv
