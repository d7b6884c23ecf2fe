# Speech. Transcribe your accent and words.
# From the checkout: lora-notebook build examples/presets/speech.yaml -o speech.ipynb
version: 1
optimizer:
  learning_rate: auto
output:
  storage: auto
model:
  id: openai/whisper-large-v3-turbo
data:
  source: notebook_builder/recipe/presets/sample-dictation.zip
quantization:
  mode: auto
