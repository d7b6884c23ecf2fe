"""The ways to start an adapter, with the real PEFT on tiny models."""

import json
import shutil
from functools import cache

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification

from lora_kit.export.merging import merge_adapter
from lora_kit.train.adapters import (
    continue_adapter,
    fetch_adapter,
    fingerprint_adapter,
    only_top_layers,
    remember_start,
)
from notebook_builder.catalog.adapters import look_up_adapter
from notebook_builder.recipe import OPTIONS
from tests.kit.test_merging import TOKENS, edit_json, edit_tensors, load, logits, save_adapter
from tests.support.tiny_models import make_tiny_model

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def base_of(tmp_path_factory):
    return cache(lambda family: make_tiny_model(tmp_path_factory.mktemp(family), family))


def move(model):
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.02 * torch.randn_like(weight)


@pytest.mark.parametrize(
    "variant", [{}, {"use_rslora": True}, {"use_dora": True}], ids=["plain", "rs", "dora"]
)
@pytest.mark.parametrize("start", OPTIONS["lora.init_lora_weights"].words)
def test_each_start_is_saved_merged_and_continued_as_it_was_trained(base_of, tmp_path, start, variant):
    base, folder = base_of("qwen2_5"), tmp_path / "adapter"
    untrained = logits(load(base))

    def begin():
        torch.manual_seed(0)
        how = True if start == "default" else start
        config = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", init_lora_weights=how, **variant)
        model = get_peft_model(load(base), config)
        return model, remember_start(model) if start in ("pissa", "olora") else None

    model, first = begin()
    torch.testing.assert_close(logits(model), untrained, atol=1e-4, rtol=0)
    model.add_adapter("ref", model.peft_config["default"])  # As TRL does.
    torch.testing.assert_close(logits(model), untrained, atol=1e-4, rtol=0)
    move(model)
    trained = logits(model)
    first.save(model, folder) if first else model.save_pretrained(folder, selected_adapters=["default"])

    for loaded in (
        PeftModel.from_pretrained(load(base), folder),
        continue_adapter(load(base), folder, "CAUSAL_LM"),
    ):
        torch.testing.assert_close(logits(loaded), trained, atol=1e-4, rtol=0)
    merged = logits(load(merge_adapter(base, None, folder, tmp_path / "merged")))
    assert (merged - trained).abs().max() < (trained - untrained).abs().max() / 10
    assert look_up_adapter(str(folder)).lora.r == (8 if first else 4)
    if first:  # A finished run that is run again.
        model, again = begin()
        again.load(model, folder)
        torch.testing.assert_close(logits(model), trained, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "loader", "expected"),
    [
        ("qwen3", AutoModelForCausalLM, {"model.layers.1"}),
        ("qwen3_moe", AutoModelForCausalLM, {"model.layers.1"}),
        ("t5", AutoModelForSeq2SeqLM, {"encoder.block.1", "decoder.block.1"}),
    ],
)
def test_top_layers_get_all_that_they_would_have_got(base_of, family, loader, expected):
    def trained(choose):
        model = load(base_of(family), loader)
        model = get_peft_model(model, choose(model, LoraConfig(target_modules="all-linear")))
        return {name for name, weight in model.get_base_model().named_parameters() if weight.requires_grad}

    everything, top = trained(lambda _, config: config), trained(lambda *given: only_top_layers(*given, 1))
    assert top == {name for name in everything if ".".join(name.split(".")[:3]) in expected} != set()


def test_top_layers_without_a_target_are_explained(base_of):
    with pytest.raises(ValueError, match="hold none of the target modules"):
        only_top_layers(load(base_of("lfm2")), LoraConfig(target_modules=["in_proj"]), 1)


@pytest.mark.parametrize(
    ("family", "lora"),
    [
        ("qwen2_5", {"bias": "all", "modules_to_save": ["lm_head", "norm"]}),
        ("qwen3", {"target_modules": ["embed_tokens", "q_proj"]}),
        ("qwen3_moe", {}),
    ],
)
def test_a_continued_adapter_answers_and_counts_as_it_did(base_of, tmp_path, family, lora):
    trained = save_adapter(base_of(family), tmp_path, **lora)
    continued = continue_adapter(load(base_of(family)), tmp_path, "CAUSAL_LM")
    assert torch.equal(logits(continued), logits(trained))
    assert continued.get_nb_trainable_parameters() == trained.get_nb_trainable_parameters()


def test_a_reward_model_keeps_a_supervised_adapter_and_gets_a_new_head(base_of, tmp_path):
    base = base_of("qwen3")
    trained = save_adapter(base, tmp_path, task_type="CAUSAL_LM", modules_to_save=["lm_head"])
    scorer = AutoModelForSequenceClassification.from_pretrained(base, num_labels=1, dtype=torch.float32)
    continued = continue_adapter(scorer, tmp_path, "SEQ_CLS").eval()
    ours, theirs = (model.get_base_model().model(TOKENS).last_hidden_state for model in (continued, trained))
    assert torch.equal(ours, theirs)
    assert [name for name, weight in continued.named_parameters() if weight.requires_grad and "score" in name]


@pytest.fixture(scope="module")
def sound(base_of, tmp_path_factory):
    save_adapter(base_of("qwen3"), folder := tmp_path_factory.mktemp("sound"), task_type="CAUSAL_LM")
    return folder


@pytest.fixture
def earlier(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "run/adapter")


CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
Q_PROJ = "base_model.model.model.layers.0.self_attn.q_proj.lora_A.weight"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / CONFIG).unlink(), "not an adapter"),
        (lambda folder: (folder / CONFIG).write_text("[1"), "cannot (be read|load)"),
        (lambda folder: (folder / WEIGHTS).unlink(), "Copy or upload it again"),
        (lambda folder: edit_json(folder / CONFIG, peft_type="IA3"), "of the type .?IA3"),
        (lambda folder: edit_json(folder / CONFIG, init_lora_weights="pissa"), "not a checkpoint"),
    ],
)
def test_the_form_and_the_notebook_name_what_is_wrong_with_a_folder(earlier, damage, message):
    damage(earlier)
    with pytest.raises(RuntimeError, match=message) as stopped:
        fetch_adapter(earlier)
    [problem] = look_up_adapter(str(earlier)).problems
    assert problem.level == "error"
    stopped.value.args = (problem.message,)
    stopped.match(message)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_tensors(folder / WEIGHTS, lambda t: t.pop(Q_PROJ)), "it lacks .*q_proj"),
        (lambda folder: edit_json(folder / CONFIG, r=5), "other sizes"),
        (lambda folder: edit_json(folder / CONFIG, target_modules=["c_attn"]), "none of its layers"),
        (lambda folder: edit_json(folder / CONFIG, target_modules=["q_proj"]), "no place for"),
        (lambda folder: edit_json(folder / CONFIG, task_type="SEQ_CLS"), "this run needs CAUSAL_LM"),
    ],
)
def test_part_of_an_adapter_is_never_continued(base_of, earlier, damage, message):
    damage(earlier)
    with pytest.raises(RuntimeError, match=message):
        continue_adapter(load(base_of("qwen3")), earlier, "CAUSAL_LM")


def test_the_fingerprint_follows_weights_and_scale_and_not_the_place(sound, earlier):
    assert (first := fingerprint_adapter(earlier)) == fingerprint_adapter(sound)
    edit_json(earlier / CONFIG, lora_alpha=json.loads((earlier / CONFIG).read_text())["lora_alpha"] + 1)
    second = fingerprint_adapter(earlier)
    edit_tensors(earlier / WEIGHTS, lambda tensors: tensors[Q_PROJ].add_(1))
    assert len({first, second, fingerprint_adapter(earlier)}) == 3
    with pytest.raises(RuntimeError, match="Set another OUTPUT_DIR"):
        fingerprint_adapter(earlier, earlier.parent)
    (earlier / WEIGHTS).write_bytes((earlier / WEIGHTS).read_bytes()[:-100])
    with pytest.raises(RuntimeError, match="cut short"):
        fingerprint_adapter(earlier)
