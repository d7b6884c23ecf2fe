# Images. Sort photos, read receipts and forms.
# From the checkout: lora-notebook build examples/presets/images.yaml -o images.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
model:
  id: auto-images
data:
  source: notebook_builder/recipe/presets/sample-receipts.zip
  needs_answers: true
quantization:
  mode: auto
