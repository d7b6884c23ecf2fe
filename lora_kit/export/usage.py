"""How to use a saved adapter elsewhere, for someone who has only its files."""

import importlib.metadata

from ..infer.config import PredictorConfig
from ..infer.predictor import Predictor

PACKAGES = ("torch", "transformers", "peft", "accelerate", "bitsandbytes", "huggingface_hub")
EXAMPLES = {"text": '"A text"', "image": '"image.jpg"', "audio": '"clip.wav"'}


def requirements_of(kind: type[Predictor], config: PredictorConfig, *more: str) -> list[str]:
    """At the versions of this machine, less a build's mark such as +cu128."""
    names = [*PACKAGES, *kind.packages, *["llguidance"] * bool(config.grammar), *more]
    return [f"{name}=={importlib.metadata.version(name).partition('+')[0]}" for name in names]


def describe_use(kind: type[Predictor], config: PredictorConfig, repository: str = "") -> str:
    """In Markdown."""
    asked = '("A text", "A second text")' if config.pairs else EXAMPLES[kind.takes]
    if config.resolution and config.image_prompt is None:
        asked += ', prompt="A question"'
    fetch = f", or fetch it with `hf download {repository} --local-dir model`" if repository else ""
    add = '# Only results.zip holds the passages. Otherwise, first call model.add("documents.zip").\n'
    return f"""Unpack the zip file that holds this page{fetch}. In that folder, with Python 3.11 or newer:

```sh
pip install {" ".join(requirements_of(kind, config))}
```

```python
import lora_kit  # The folder of that name, beside this page.

model = lora_kit.load(".")  # It downloads the base model, and uses a GPU if there is one.
{add * kind.has_index}print(model({asked}, details=True))
```

A list of inputs gives a list of answers, and without `details` each is a plain string."""


def describe_limits(config: PredictorConfig) -> list[str]:
    """What only a Predictor does."""
    limits = {
        "hold an answer to the labels, or give its confidence": config.labels,
        "hold JSON to its schema, or give its confidence": config.grammar,
        "offer the tools of training, unless you pass them": config.tools,
        "ask about an image as training did, unless you pass the prompt": config.image_prompt,
    }
    return [limit for limit in limits if limits[limit]]
