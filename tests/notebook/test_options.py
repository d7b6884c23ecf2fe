"""Each option's value arrives in the real library's object."""

import json
import zipfile

import pytest

from notebook_builder.recipe import OPTIONS
from tests.support.samples import chat, pairs, write_rows

pytestmark = pytest.mark.model

LAYER = "model.get_base_model().model.layers[0].self_attn.q_proj"
HOLDERS = {
    "SFTConfig": "trainer.args",
    "LoraConfig": "model.peft_config['default']",
    "BitsAndBytesConfig": "model.config.quantization_config",
}
# Between them, these give every option that is passed on a value other than its default.
CASES = {
    "packed": {
        "quantization.bnb_4bit_quant_type": "fp4",
        "quantization.bnb_4bit_use_double_quant": False,
        "lora.r": 3,
        "lora.lora_alpha": 5,
        "lora.lora_dropout": 0.25,
        "lora.target_modules": ["q_proj", "v_proj"],
        "lora.bias": "all",
        "lora.use_rslora": True,
        "lora.use_dora": True,
        "lora.modules_to_save": ["lm_head"],
        "optimizer.learning_rate": 0.003,
        "optimizer.optim": "adamw_torch",
        "optimizer.weight_decay": 0.02,
        "optimizer.adam_beta1": 0.8,
        "optimizer.adam_beta2": 0.95,
        "optimizer.adam_epsilon": 1e-6,
        "training.num_train_epochs": 1.5,
        "training.max_steps": 3,
        "training.max_length": 300,
        "training.packing": True,
        "training.per_device_train_batch_size": 2,
        "training.gradient_accumulation_steps": 3,
        "training.activation_checkpointing": True,
        "training.lr_scheduler_type": "cosine",
        "training.warmup_steps": 2,
        "training.max_grad_norm": 0.3,
        "training.logging_steps": 2,
        "training.save_steps": 2,
    },
    "epochs": {"training.save_strategy": "epoch", "training.packing": False, "training.max_steps": -1},
}
# The other options, by the test that shows their effect.
ELSEWHERE = {
    "test_model_and_tokenizer_options": "model.id model.revision model.attn_implementation model.padding_side "
    "model.pad_token model.enable_thinking quantization.bnb_4bit_compute_dtype data.system_prompt data.seed "
    "data.train_on output.output_dir output.model_card output.zip_adapter output.report_to",
    "test_quantization_modes_and_optimizers": "quantization.mode",
    "test_chatml_can_replace_a_template": "model.chat_template",
    "test_hub_options_and_the_same_rows_as_the_app": "data.source data.config data.split data.max_rows "
    "data.eval_source data.eval_split data.prompt_template data.response_column",
    "test_a_private_path_is_read_by_the_notebook_alone": "data.read_in_notebook data.sheet data.prompt_column",
    "test_plain_text_is_split_and_not_cut": "data.format data.encoding data.delimiter",
    "test_metadata_asks_for_the_gpu": "hardware.gpu",
    "test_early_stopping_keeps_the_best": "training.keep_best training.early_stopping_patience",
    "test_a_time_budget_stops_and_the_next_run_goes_on": "training.time_limit_minutes",
    "test_push_and_resume_through_the_hub": "output.push_to_hub output.hub_model_id output.storage",
    "test_colab_with_drive_a_gated_model_and_a_public_push": "output.hub_private_repo",
    "test_merged_model_and_ollama_folder": "output.merge output.ollama",
}


def test_every_option_is_covered(pytestconfig):
    changed = {key for case in CASES.values() for key, value in case.items() if value != OPTIONS[key].default}
    assert changed == {key for key, option in OPTIONS.items() if option.passes_to}
    assert changed | set(" ".join(ELSEWHERE.values()).split()) == set(OPTIONS)
    sources = "".join(path.read_text() for path in (pytestconfig.rootpath / "tests").rglob("test_*.py"))
    assert [name for name in ELSEWHERE if f"def {name}(" not in sources] == []


@pytest.mark.parametrize("case", CASES)
def test_passed_options_reach_the_library(case, notebook, kernel, tmp_path):
    from notebook_builder import Recipe, check

    path = notebook(CASES[case], family="qwen2_5")
    plan = check(Recipe.load(path))
    kernel.run_all(path, until="train")
    for key, option in OPTIONS.items():
        if option.passes_to and plan.value(key) not in ("auto", "all-linear"):
            found = kernel.value(f"{HOLDERS[option.passes_to]}.{option.name}")
            expected = plan.value(key)
            assert (found or []) == list(expected) if isinstance(expected, tuple) else found == expected, key
    assert kernel.value("model.get_nb_trainable_parameters()[0]") == plan.trainable_parameters
    saved = sorted(path.name for path in (tmp_path / "out").glob("checkpoint-*"))
    if case == "packed":
        assert saved == ["checkpoint-2", "checkpoint-3"]
        assert kernel.value("'seq_lengths' in trainer.train_dataset.column_names")
        assert kernel.value(f"{LAYER}.scaling['default']") == pytest.approx(5 / 3**0.5)
    else:
        assert saved == [f"checkpoint-{plan.steps * 2 // 3}", f"checkpoint-{plan.steps}"]
        assert kernel.value("trainer.args.train_sampling_strategy") == "group_by_length"
    assert kernel.run("load") is not None
    assert kernel.run("ask").startswith("Colour")


def test_model_and_tokenizer_options(notebook, kernel, hub, tiny, tmp_path):
    hub.add_model("test/two-revisions", tiny("llama3_2"))
    hub.add_model("test/two-revisions", tiny("qwen3"), revision="second")
    changes = {
        "model.id": "test/two-revisions",
        "model.revision": "second",
        "hardware.gpu": "L4",
        "model.attn_implementation": "eager",
        "model.padding_side": "left",
        "model.pad_token": "eos",
        "model.enable_thinking": True,
        "quantization.bnb_4bit_compute_dtype": "bfloat16",
        "data.system_prompt": 'Say "{{ it }}"\n$(ok) \\ 好',
        "data.seed": 7,
        "data.train_on": "last",
        "training.save_strategy": "no",
        "output.output_dir": "deep/é x",
        "output.model_card": False,
        "output.zip_adapter": False,
        "output.report_to": ["tensorboard"],
    }
    kernel.run_all(
        notebook(changes, rows=[chat(f"a{n}", "b", "c", "d") for n in range(20)]), until="evaluate"
    )
    assert kernel.value("[model.config.model_type, model.config._attn_implementation]") == ["qwen3", "eager"]
    assert kernel.value(f"{LAYER}.base_layer.compute_dtype") == "torch.bfloat16"
    assert kernel.value("[trainer.args.bf16, trainer.args.fp16, trainer.args.seed]") == [True, False, 7]
    first = "trainer.data_collator([train_data[0]])"
    assert changes["data.system_prompt"] in kernel.value(f"tokenizer.decode({first}['input_ids'][0])")
    trained = kernel.value(f"tokenizer.decode([n for n in {first}['labels'][0] if n != -100])")
    assert trained == "<think>\n\n</think>\n\nd<|im_end|>\n"
    assert "save" not in kernel.cells
    kernel.run("load")
    assert kernel.value("[tokenizer.padding_side, tokenizer.pad_token]") == ["left", "<|im_end|>"]
    left = {path.name for path in (tmp_path / "deep/é x").iterdir()}
    assert left == {"adapter", "report.json", "run.json", "samples.json", "tensorboard"}


@pytest.mark.parametrize(
    ("mode", "layer", "optim", "optimizer", "family"),
    [
        ("8bit", "Linear8bitLt", "adamw_8bit", "bitsandbytes.optim.adamw", "llama3_2"),
        ("none", "Linear", "adafactor", "transformers.optimization", "gemma2"),
        ("auto", "Linear", "sgd", "torch.optim.sgd", "phi3_5"),
        ("4bit", "Linear4bit", "paged_adamw_8bit", "bitsandbytes.optim.adamw", "gemma3_vision"),
        ("4bit", "Linear4bit", "paged_adamw_32bit", "bitsandbytes.optim.adamw", "qwen3_5"),
        ("4bit", "Linear4bit", "adamw_torch_fused", "torch.optim.adamw", "qwen3_moe"),
    ],
)
def test_quantization_modes_and_optimizers(mode, layer, optim, optimizer, family, notebook, kernel, adapter):
    kernel.run_all(
        notebook({"quantization.mode": mode, "optimizer.optim": optim}, family=family), until="save"
    )
    adapted = (
        "[m.base_layer for m in model.modules() if hasattr(m, 'lora_A') and hasattr(m.base_layer, 'weight')]"
    )
    assert layer in kernel.value(f"[type(layer).__name__ for layer in {adapted}]")
    assert kernel.value("type(trainer.create_optimizer()).__module__") == optimizer
    assert all(weight.abs().sum() > 0 for name, weight in adapter().items() if "lora_B" in name)
    assert not [name for name in adapter() if "vision" in name or "visual" in name]
    kernel.run("load")
    assert kernel.run("ask").startswith("Colour")


def test_float16_trains_biases_and_saved_modules_in_float32(notebook, kernel):
    changes = {
        "quantization.bnb_4bit_compute_dtype": "float16",
        "lora.bias": "all",
        "lora.modules_to_save": ["lm_head"],
    }
    kernel.run_all(notebook(changes, family="qwen2_5"), until="evaluate")
    assert kernel.value("[trainer.args.bf16, trainer.args.fp16]") == [False, True]
    assert kernel.value("{str(p.dtype) for p in model.parameters() if p.requires_grad}") == ["torch.float32"]
    assert kernel.value("model.get_input_embeddings().weight.dtype") == "torch.float16"
    assert kernel.value("after['loss'] < before['loss']")


def test_chatml_can_replace_a_template(notebook, kernel, tmp_path):
    kernel.run_all(notebook({"model.chat_template": "chatml"}, family="llama3_2"))
    text = kernel.value("tokenizer.decode(train_data[0]['input_ids'])")
    assert text.startswith("<|begin_of_text|><|im_start|>user\n")
    assert text.endswith("<|eot_id|>\n")
    with zipfile.ZipFile(tmp_path / "out/adapter.zip") as archive:
        assert b"<|im_start|>" in archive.read("chat_template.jinja")
        assert (
            kernel.value("tokenizer.eos_token_id")
            in json.loads(archive.read("generation_config.json"))["eos_token_id"]
        )


def test_under_20_rows_skips_the_comparison_and_says_so(notebook, kernel, report):
    shown = kernel.run_all(notebook(rows=pairs(19)))
    assert "No rows are held out" in shown
    assert report()["after"]["loss"] is None
    assert kernel.value("len(train_rows)") == 19


def test_at_least_100_short_answers_are_generated(notebook, kernel, report, tmp_path):
    kernel.run_all(notebook({"data.eval_source": write_rows(tmp_path / "eval.jsonl", pairs(150)[30:])}))
    assert report()["after"]["answered"] == 120
