"""Only this project's adapter is used, and only on its own base model."""

import json
import logging
import shutil
from logging.handlers import BufferingHandler
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer, LlamaConfig

from lora_kit.export.prompt_format import save_template
from lora_kit.io.fingerprints import fingerprint_rows
from lora_kit.tokens.chat_templates import without_defaults
from lora_kit.train.base_names import require_same_base
from lora_kit.train.base_settings import BASE_SETTINGS
from lora_kit.train.heads import expect_new_head
from lora_kit.train.quantizing import four_bits_if_needed
from lora_kit.train.saved_adapter import locate_adapter
from tests.support.samples import pairs
from tests.support.tiny_encoders import make_tiny_encoder
from tests.support.tiny_models import make_tiny_tokenizer


def adapter_in(folder, rows=None, base="Qwen/Qwen2.5-1.5B"):
    folder.mkdir(parents=True)
    (folder / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": base}))
    (folder / "adapter_model.safetensors").write_text("weights")
    if rows:
        (folder / BASE_SETTINGS).write_text(json.dumps({"rows": fingerprint_rows(rows)}))
    return folder


def test_another_projects_adapter_in_the_same_folder_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HOME", str(tmp_path / "cache"))
    first, second = (
        adapter_in(tmp_path / "out/earlier/a/adapter", pairs(3)),
        adapter_in(tmp_path / "out/adapter", pairs(4)),
    )
    assert locate_adapter(tmp_path / "out", pairs(4)) == second
    assert locate_adapter(tmp_path / "out", pairs(3)) == first
    with pytest.raises(RuntimeError, match="trained on other rows"):
        locate_adapter(tmp_path / "out", pairs(5))
    shutil.make_archive("results", "zip", first.parent)
    uploaded = locate_adapter(tmp_path / "out", pairs(5))
    assert (uploaded / BASE_SETTINGS).read_text() == (first / BASE_SETTINGS).read_text()
    (tmp_path / "results.zip").write_bytes((tmp_path / "results.zip").read_bytes()[:100])
    with pytest.raises(RuntimeError, match=r"results\.zip is cut short"):
        locate_adapter(tmp_path / "out", pairs(5))


def test_an_adapter_of_an_earlier_release_names_no_rows_and_is_used(tmp_path):
    assert adapter_in(tmp_path / "adapter") == locate_adapter(tmp_path, pairs(3))


def test_training_goes_on_only_from_an_adapter_of_the_same_weights(tmp_path):
    adapter = adapter_in(tmp_path / "adapter")
    for copy in ("unsloth/Qwen2.5-1.5B", "unsloth/Qwen2.5-1.5B-bnb-4bit", str(tmp_path)):
        require_same_base(adapter, copy, copies=True)
    with pytest.raises(RuntimeError, match=r"trained on Qwen/Qwen2.5-1.5B, not on"):
        require_same_base(adapter, "Qwen/Qwen2.5-1.5B-Instruct", copies=True)


def test_a_later_run_gets_the_template_without_the_earlier_system_prompt(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(make_tiny_tokenizer(tmp_path, "qwen3"))
    save_template(tmp_path, tokenizer, "Be brief.", {"enable_thinking": False})
    saved = AutoTokenizer.from_pretrained(tmp_path).chat_template
    assert "Be brief." in saved
    assert without_defaults(saved) == without_defaults(tokenizer.chat_template) == tokenizer.chat_template


@pytest.mark.parametrize(("layers", "quantized"), [(16, False), (32, True)])
def test_a_model_that_is_too_large_for_a_t4_in_16_bits_is_loaded_in_4(
    tmp_path, monkeypatch, layers, quantized
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=14.56 * 2**30)
    )
    LlamaConfig(num_hidden_layers=layers).save_pretrained(tmp_path)  # With 32, Llama 2's 7B.
    config = four_bits_if_needed(AutoModelForCausalLM, str(tmp_path), None, torch.float16)
    assert (config is not None and config.load_in_4bit) == quantized


def test_a_new_head_is_not_reported_as_missing_and_other_weights_are(tmp_path):
    folder = make_tiny_encoder(tmp_path, "bert")
    logger, reports = logging.getLogger("transformers.modeling_utils"), BufferingHandler(99)
    expect_new_head(0)
    with patch.object(logger, "handlers", [reports]):
        AutoModelForSequenceClassification.from_pretrained(folder)
        assert reports.buffer == []
        AutoModelForSequenceClassification.from_pretrained(folder, num_hidden_layers=3)
        assert "MISSING" in reports.buffer[0].getMessage()
