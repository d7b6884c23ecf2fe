"""Each option's value arrives in the real library's object."""

import gzip
import json
import shutil
import zipfile

import pytest

from notebook_builder import Recipe, check
from notebook_builder.recipe import OPTIONS
from tests.support.kernel import Kernel
from tests.support.samples import chat, pairs, preferences, recipe_of, sums, write_rows

pytestmark = pytest.mark.model

LAYER = "model.get_base_model().model.layers[0].self_attn.q_proj"
REWARDS = OPTIONS["rewards.use"].words
HOLDERS = {
    "trainer": "trainer.args",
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
        "training.activation_checkpointing_kwargs": {"use_reentrant": True},
        "training.lr_scheduler_kwargs": {"num_cycles": 0.25},
        "training.neftune_noise_alpha": 5.0,
        "training.eval_steps": 2,
        "training.per_device_eval_batch_size": 3,
        "training.torch_empty_cache_steps": 2,
        "logging.logging_first_step": True,
        "logging.include_num_input_tokens_seen": "non_padding",
        "logging.skip_memory_metrics": False,
        "output.run_name": "first 'try'",
    },
    "epochs": {
        "quantization.mode": "none",
        "lora.init_lora_weights": "gaussian",
        "lora.top_layers": 1,
        "optimizer.optim": "sgd",
        "optimizer.sgd_momentum": 0.8,
        "training.save_strategy": "epoch",
        "training.logging_strategy": "epoch",
        "training.eval_strategy": "epoch",
        "training.packing": False,
        "training.speedups": ["fused_norm", "lean_adapter"],  # Rows that share prefixes are not grouped.
        "training.max_steps": -1,
        "training.num_train_epochs": 3,
        "training.save_only_model": True,
        "training.mixed_precision": "fp16",
        "training.dataloader_num_workers": 1,
        "training.dataloader_prefetch_factor": 3,
        "training.dataloader_pin_memory": False,
        "logging.log_level": "error",
        "logging.logging_nan_inf_filter": True,
        "logging.log_model_summary": True,
        "logging.profile_steps": 1,
        "extra": {"data_seed": 7, "eval_on_start": True, "loss_type": "dft"},
    },
    "dpo": {
        "method": "dpo",
        "preference.beta": 0.3,
        "preference.loss_type": list(OPTIONS["preference.loss_type"].words),
        "preference.label_smoothing": 0.2,
        "training.max_steps": 2,
    },
    "kto": {
        "method": "kto",
        "preference.desirable_weight": 1.2,
        "preference.undesirable_weight": 0.9,
        "training.max_steps": 2,
    },
    "grpo": {
        "method": "grpo",
        "generation.num_generations": 2,
        "generation.max_completion_length": 5,
        "generation.temperature": 0.7,
        "generation.beta": 0.04,
        "generation.num_iterations": 2,
        "generation.log_completions": True,
        "rewards.use": list(REWARDS),
        **{f"rewards.{name}_weight": 2.0 + place for place, name in enumerate(REWARDS)},
        "rewards.pattern": r"^\d",
        "rewards.target_characters": 11,
        "rewards.model_id": "test/judge",
        "rewards.model_label": "glad",
        "rewards.code": "def reward(completions, **columns):\n    return [0.25] * len(completions)",
    },
}
# These need a GPU, several processes or a minute of compiling, so here they get only as far as the config.
CONFIGURED = {
    "colocated": {
        "method": "grpo",
        "hardware.gpu": "H100",
        "hardware.num_gpus": 2,
        "generation.use_vllm": True,
        "generation.vllm_gpu_memory_utilization": 0.4,
        "generation.vllm_tensor_parallel_size": 2,
        "generation.vllm_max_model_length": 2000,
    },
    "served": {
        "method": "rloo",
        "generation.use_vllm": True,
        "generation.vllm_mode": "server",
        "generation.vllm_server_base_url": "http://localhost:8123",
        "generation.vllm_server_timeout": 30.0,
    },
    "shared": {
        "hardware.gpu": "2xT4",
        "hardware.ddp_timeout": 99,
        "hardware.ddp_find_unused_parameters": True,
        "hardware.dispatch_batches": True,
        "hardware.split_batches": True,
        "hardware.even_batches": False,
        "training.packing": False,
        "training.per_device_train_batch_size": 2,
        "training.torch_compile": True,
    },
}
# The other options, by the test that shows their effect.
ELSEWHERE = {
    "test_model_and_tokenizer_options": "model.id model.revision model.attn_implementation model.padding_side "
    "model.pad_token model.enable_thinking quantization.bnb_4bit_compute_dtype data.system_prompt data.seed "
    "data.train_on output.output_dir output.model_card output.zip_adapter output.report_to",
    "test_quantization_modes_and_optimizers": "quantization.mode",
    "test_from_no_labels_to_a_verdict_on_the_rows_that_were_drawn_at_random": "classify.labels",
    "test_wrong_labels_come_first_and_the_corrected_run_is_compared": "data.more_source data.earlier_run",
    "test_drafts_resume_are_freed_and_give_way_to_better_names": "classify.draft_labels classify.drafter",
    "test_chatml_can_replace_a_template": "model.chat_template",
    "test_hub_options_and_the_same_rows_as_the_app": "data.source data.config data.split data.max_rows "
    "data.eval_source data.eval_split data.prompt_template data.response_column",
    "test_a_private_path_is_read_by_the_notebook_alone": "data.read_in_notebook data.sheet data.prompt_column",
    "test_a_private_workbook_with_a_sheet_to_measure_on": "data.header_row data.eval_sheet data.eval_header_row "
    "data.eval_prompt_column data.eval_response_column",
    "test_an_evaluation_file_has_its_own_encoding_separator_and_template": "data.eval_encoding "
    "data.eval_delimiter data.eval_prompt_template",
    "test_plain_text_is_split_and_not_cut": "data.format data.encoding data.delimiter",
    "test_metadata_asks_for_the_gpu": "hardware.gpu",
    "test_early_stopping_keeps_the_best": "training.keep_best training.early_stopping_patience",
    "test_a_time_budget_stops_and_the_next_run_goes_on": "training.time_limit_minutes",
    "test_push_and_resume_through_the_hub": "output.push_to_hub output.hub_model_id output.storage",
    "test_colab_with_drive_a_gated_model_and_a_public_push": "output.hub_private_repo",
    "test_another_tokenizer_and_arguments_for_loading": "model.tokenizer model.tokenizer_kwargs "
    "model.model_init_kwargs",
    "test_trackers_get_their_names": "output.project output.logging_dir output.wandb_entity output.wandb_group "
    "output.wandb_tags",
    "test_each_method_goes_on_from_an_adapter_which_is_its_reference": "model.adapter",
    "test_two_launchers_join_as_two_nodes_and_match_one_on_dpo": "hardware.num_nodes",
    "test_fsdp_splits_the_layers_and_matches_one_process": "hardware.strategy",
    "test_merged_model_and_ollama_folder": "output.merge output.ollama",
    "test_commas_between_digits_are_not_guessed_at": "classify.problem_type",
    "test_a_separator_of_the_users_own_parts_the_labels": "classify.label_separator",
    "test_class_weights_find_more_of_a_rare_label": "classify.class_weights",
    "test_the_option_chooses_which_speedups_a_notebook_holds": "training.speedups",
    "test_a_private_files_answers_are_found": "data.needs_answers",
    "test_copies_leave_training_and_spellings_merge": "data.merge_labels",
    "test_the_user_can_overrule_the_kind": "data.answer_kind",
    "test_trying_rates_goes_on_with_the_best_as_if_it_had_been_set": "optimizer.try_learning_rates",
    "test_every_row_keeps_its_place_and_an_interrupted_file_is_taken_up": "predict.source",
    "test_the_file_to_answer_is_read_by_its_own_options": "predict.sheet predict.header_row predict.encoding "
    "predict.delimiter",
    "test_each_family_trains_in_4_bits_and_merges": "media.train media.resolution",
    "test_chats_with_several_pictures_from_a_private_file_resume": "data.media_column",
    "test_evaluation_data_is_never_learned": "training.extra_minutes",
    "test_the_language_is_named_or_left_to_whisper": "media.language",
    "test_it_learns_to_search_and_does_so_elsewhere": "documents.more_passages",
    "test_private_documents_give_the_passages_that_the_app_would": "documents.passage_length",
    "test_questions_are_written_resumed_edited_and_brought_back": "documents.learn documents.writer "
    "documents.questions",
}


def test_every_option_is_covered(pytestconfig):
    cases = [*CASES.values(), *CONFIGURED.values()]
    changed = {key for case in cases for key, value in case.items() if value != OPTIONS[key].default}
    assert changed >= {key for key, option in OPTIONS.items() if option.passes_to}
    assert changed | set(" ".join(ELSEWHERE.values()).split()) == set(OPTIONS)
    sources = "".join(path.read_text() for path in (pytestconfig.rootpath / "tests").rglob("test_*.py"))
    assert [name for name in ELSEWHERE if f"def {name}(" not in sources] == []


@pytest.fixture
def run_case(notebook, kernel):
    """Trains, and compares each value that is passed on with what the library's object holds."""

    def run(case, rows=None):
        path = notebook(CASES[case], family="qwen2_5", rows=rows)
        plan = check(Recipe.load(path))
        shown = kernel.run_all(path, until="evaluate")
        for key, option in OPTIONS.items():
            expected = plan.value(key)
            passed = (
                option.passes_to in HOLDERS and plan.recipe.applies(key) and not key.startswith("hardware.")
            )
            left_to_the_library = option.quiet and expected == option.default
            if passed and not left_to_the_library and expected not in ("auto", "all-linear"):
                if key == "training.max_length" and case == "grpo":
                    continue  # The notebook holds the prompts to it.
                found = kernel.value(f"{HOLDERS[option.passes_to]}.{option.name}")
                assert found == (list(expected) if isinstance(expected, tuple) else expected), key
        assert kernel.value("model.get_nb_trainable_parameters()[0]") == plan.trainable_parameters
        return plan, shown

    return run


def checkpoints(folder):
    return sorted(int(path.name.partition("-")[2]) for path in folder.glob("out/checkpoint-*"))


def logged(kernel, name):
    return {
        entry["step"]: entry[name] for entry in kernel.value("trainer.state.log_history") if name in entry
    }


def test_options_of_a_packed_run_by_steps(run_case, kernel, tmp_path):
    run_case("packed")
    assert checkpoints(tmp_path) == [2, 3]
    assert kernel.value("'seq_lengths' in trainer.train_dataset.column_names")
    assert kernel.value(f"{LAYER}.scaling['default']") == pytest.approx(5 / 3**0.5)
    assert list(logged(kernel, "loss")) == [1, 2, 3]
    assert min(logged(kernel, "eval_loss")) == 2
    assert all(speed > 0 for speed in logged(kernel, "train_tokens_per_second").values())
    assert logged(kernel, "num_input_tokens_seen")[3] > 0
    assert kernel.value("[trainer.neftune_noise_alpha, trainer._memory_tracker.skip_memory_metrics]") == [
        5,
        False,
    ]
    assert kernel.value("task.measure(model) == task.measure(model)"), (
        "NEFTune's noise must end with training"
    )
    assert kernel.use().startswith("Colour")


def test_options_of_a_run_by_epochs(run_case, kernel, adapter, tmp_path):
    plan, shown = run_case("epochs")
    kernel.execute("__import__('transformers').logging.set_verbosity_warning()")  # The kernel is shared.
    ends = [plan.steps * epoch // 3 for epoch in (1, 2, 3)]
    assert (checkpoints(tmp_path), list(logged(kernel, "loss"))) == (ends[1:], ends)
    assert list(logged(kernel, "eval_loss")) == [0, *ends]
    assert not list(tmp_path.rglob("optimizer.pt"))
    assert {name.split(".")[4] for name in adapter()} == {"1"}
    assert kernel.value("trainer.create_optimizer().defaults['momentum']") == 0.8
    names = "train_sampling_strategy", "fp16", "logging_nan_inf_filter", "data_seed", "loss_type"
    assert [kernel.value(f"trainer.args.{name}") for name in names] == [
        "group_by_length",
        True,
        True,
        7,
        "dft",
    ]
    assert "(lora_A): ModuleDict" in shown
    assert "Profiled 1 of the steps" in shown
    trace = json.loads(gzip.decompress((tmp_path / "out/profile/trace.json.gz").read_bytes()))
    assert sum(event["name"].startswith("Optimizer.step") for event in trace["traceEvents"]) == 1


@pytest.mark.parametrize("method", ["dpo", "kto"])
def test_options_of_preferences(run_case, adapter, method):
    run_case(method, preferences(30))
    assert all(weight.any() for name, weight in adapter().items() if "lora_B" in name)


def test_options_of_rewards_and_generation(run_case, kernel, hub, tiny, report, tmp_path):
    from transformers import AutoModelForSequenceClassification

    judge = shutil.copytree(tiny("qwen3"), tmp_path / "judge")
    labels = {0: "sad", 1: "glad"}
    AutoModelForSequenceClassification.from_pretrained(judge, id2label=labels).save_pretrained(judge)
    hub.add_model("test/judge", judge)
    run_case("grpo", sums(30))
    assert kernel.value("trainer.reward_weights.tolist()") == [2 + place for place in range(len(REWARDS))]
    asked = {
        "prompts": ["Sum?"],
        "completions": [[{"role": "assistant", "content": "7, I'd say."}]],
        "answer": ["7"],
    }
    scores = dict(
        zip(REWARDS, kernel.value(f"[score(**{asked})[0] for score in trainer.reward_funcs]"), strict=True)
    )
    assert 0 < scores.pop("model") < 1
    assert scores == {
        "exact_match": 0,
        "final_number": 1,
        "regex": 1,
        "valid_json": 0,
        "length": 1,
        "custom": 0.25,
    }
    assert max(logged(kernel, "completions/max_length").values()) == 5
    assert len(logged(kernel, "reward")) == 2  # Four steps, two on each set of answers.
    assert list((tmp_path / "out/completions").glob("*.parquet"))


@pytest.mark.usefixtures("offline")
@pytest.mark.parametrize("case", CONFIGURED)
def test_options_for_other_machines_reach_the_config(case, tiny, tmp_path):
    import trl

    from notebook_builder.render.cells import render_cells

    rows = write_rows(tmp_path / "rows.jsonl", sums(40))
    plan = check(recipe_of({"model.id": tiny("qwen3"), "data.source": rows}, CONFIGURED[case]))
    assert not plan.errors
    exec(next(cell.source for cell in render_cells(plan, False) if cell.id == "settings"), settings := {})
    given = {name: value for name, value in settings["TRAINING"].items() if name != "max_length"}
    config = getattr(trl, f"{plan.recipe.method.upper()}Config")(tmp_path, use_cpu=True, bf16=False, **given)
    for key, value in CONFIGURED[case].items():
        if target := OPTIONS[key].passes_to:
            assert (
                getattr(config if target == "trainer" else config.accelerator_config, OPTIONS[key].name)
                == value
            )


@pytest.mark.long
def test_a_compiled_model_trains_and_is_saved_under_its_own_names(notebook, kernel, report, adapter):
    changes = {"training.torch_compile": True, "training.packing": True, "quantization.mode": "none"}
    kernel.run_all(notebook(changes | {"output.merge": True}))
    assert kernel.value("torch._dynamo.utils.counters['stats']['unique_graphs']") > 0
    assert report()["after"]["loss"] < report()["before"]["loss"]
    assert report()["tokens_per_second"] > 0
    assert not [name for name in adapter() if "_orig_mod" in name]


def test_another_tokenizer_and_arguments_for_loading(notebook, kernel, hub, tiny, tmp_path):
    other = shutil.copytree(tiny("qwen3"), tmp_path / "other", ignore=shutil.ignore_patterns("*.safetensors"))
    template = other / "chat_template.jinja"
    template.write_text("Other:" + template.read_text("utf-8"), "utf-8")
    hub.add_model("test/other-tokenizer", other)
    changes = {
        "model.tokenizer": "test/other-tokenizer",
        "model.tokenizer_kwargs": {"pad_token": "<|video_pad|>"},
        "model.model_init_kwargs": {"rms_norm_eps": 0.001},
        "output.merge": True,
    }
    kernel.run_all(notebook(changes), until="load")
    assert kernel.value("tokenizer.decode(task.train_data[0]['input_ids'])").startswith("Other:")
    assert kernel.value("[tokenizer.pad_token, model.config.rms_norm_eps]") == ["<|video_pad|>", 0.001]
    assert json.loads((tmp_path / "out/merged/config.json").read_text())["rms_norm_eps"] == 0.001
    assert "#}\nOther:" in (tmp_path / "out/merged/chat_template.jinja").read_text("utf-8")


@pytest.mark.long
def test_trackers_get_their_names(notebook, hub_environment, tmp_path):
    from wandb.proto.wandb_internal_pb2 import Record
    from wandb.sdk.internal.datastore import DataStore

    changes = {
        "output.report_to": ["wandb", "tensorboard"],
        "output.run_name": "second try",
        "output.project": "colours",
        "output.logging_dir": "all-runs",
        "output.wandb_entity": "team",
        "output.wandb_group": "sweep",
        "output.wandb_tags": ["a", "b.1"],
    }
    # A kernel of its own, since trackers stay. Their system monitor can query a cloud's metadata service.
    quiet = {"WANDB__DISABLE_STATS": "true", "WANDB_API_KEY": "", "HOME": str(tmp_path), "PIP_NO_DEPS": "1"}
    with Kernel(tmp_path, hub_environment | quiet) as kernel:
        kernel.run_all(notebook(changes), until="train")
        kernel.execute("import wandb; wandb.finish()")
    assert list((tmp_path / "all-runs/out").glob("events.*"))
    [log] = tmp_path.glob("out/wandb/offline-run-*/*.wandb")
    store = DataStore()
    store.open_for_scan(str(log))
    run = next(
        record.run for record in map(Record.FromString, iter(store.scan_data, None)) if record.HasField("run")
    )
    store.close()
    names = [run.display_name, run.project, run.entity, run.run_group, *run.tags]
    assert names == ["second try", "colours", "team", "sweep", "a", "b.1"]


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
    first = "trainer.data_collator([task.train_data[0]])"
    assert changes["data.system_prompt"] in kernel.value(f"tokenizer.decode({first}['input_ids'][0])")
    trained = kernel.value(f"tokenizer.decode([n for n in {first}['labels'][0] if n != -100])")
    assert trained == "<think>\n\n</think>\n\nd<|im_end|>\n"
    assert "save" not in kernel.cells
    kernel.use()
    assert kernel.value("[tokenizer.padding_side, tokenizer.pad_token]") == ["left", "<|im_end|>"]
    left = {path.name for path in (tmp_path / "deep/é x").iterdir()}
    hidden = {".lock", ".measured-before.json"}
    results = {"adapter", "predictions.csv", "review.csv", "report.json"}
    assert left == {*results, "run.json", "tensorboard", *hidden}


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
    assert kernel.use().startswith("Colour")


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
    assert kernel.value("after.loss < before.loss")


def test_chatml_can_replace_a_template(notebook, kernel, tmp_path):
    kernel.run_all(notebook({"model.chat_template": "chatml"}, family="llama3_2"))
    text = kernel.value("tokenizer.decode(task.train_data[0]['input_ids'])")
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
