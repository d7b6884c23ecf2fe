"""Only the weights that transformers loads are downloaded, and counted."""

import json

import pytest

from lora_kit.runtime.hub import weights_to_download
from notebook_builder.catalog.models import catalog_config, look_up_model
from tests.kit.hub_fixtures import hub_fixture  # noqa: F401


def shards(count, name="model-{}.safetensors"):
    return [name.format(f"{at + 1:05}-of-{count:05}") for at in range(count)]


@pytest.mark.parametrize(
    ("loaded", "unused"),
    [
        (["model.safetensors"], [*shards(2, "model.fp32-{}.safetensors"), "pytorch_model.bin"]),
        (["model.safetensors"], ["model.fp16.safetensors", "model_quantized.safetensors", *shards(2)]),
        (shards(2), [*shards(3, "model.fp32-{}.safetensors"), "onnx/model.safetensors"]),
        (shards(2), shards(3)),
        (shards(1, "model.safetensors-{}.safetensors"), []),
        (["first.safetensors", "second.safetensors"], ["consolidated.safetensors"]),
        (["pytorch_model.bin"], [*shards(2, "pytorch_model.fp32-{}.bin"), "model.fp16.safetensors"]),
    ],
    ids=range(7),
)
def test_weights_that_are_never_loaded_are_left_alone(hub, tmp_path, loaded, unused):
    files = dict.fromkeys(loaded + unused, "w" * 100)
    files["config.json"] = json.dumps(catalog_config("openai/whisper-tiny"))
    if loaded[0] not in ("model.safetensors", "pytorch_model.bin"):
        files["model.safetensors.index.json"] = json.dumps({"weight_map": dict(enumerate(loaded))})
    for name, content in files.items():
        (path := tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    hub.add_model("org/whisper", tmp_path / "model")
    assert weights_to_download("org/whisper", "main") == dict.fromkeys(loaded, 100)
    assert look_up_model("org/whisper").stored_bytes == 100 * len(loaded)
