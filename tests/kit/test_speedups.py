"""Each speed-up against the plain path, on tiny models through the real trainers."""

import gc
import json
import random
from functools import cache, partial
from pathlib import Path

import pytest
import torch
import trl
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

from lora_kit.evaluate.answers import generate_answers
from lora_kit.speed import row_attention as by_row
from lora_kit.speed import shared_prefixes as tree
from lora_kit.speed.checking import speed_up
from lora_kit.speed.float16_matmuls import float16_matmuls
from lora_kit.speed.layers import fused_norm, lean_adapter
from lora_kit.speed.recomputing import selective_recompute
from lora_kit.tokens.packs import pack_by_length
from lora_kit.tokens.sharing import measure_sharing
from lora_kit.train.fitting import fit_in_memory, longest_rows, shared_batch_loss
from lora_kit.train.models import keeping_float32, prepare_quantized_layers
from notebook_builder.catalog.model_facts import facts_from_config
from notebook_builder.catalog.models import catalog_models
from notebook_builder.plan.memory.parameters import excluded_modules
from tests.support.tiny_families import FAMILIES, OTHER_FAMILIES
from tests.support.tiny_models import make_tiny_model

pytestmark = pytest.mark.model

SAME_LAYERS = {"qwen3_2507", "llama3_1", "base", "unknown"}  # As another family, with another template.
DECODERS = [name for name in FAMILIES | OTHER_FAMILIES if name not in SAME_LAYERS]
LAYERS = (fused_norm, lean_adapter, selective_recompute(150, 2000))


def tokens(count, seed):
    return random.Random(seed).choices(range(3, 500), k=count)


OPENING = tokens(40, "opening")
# Among them a copy, and a row that is the start of another.
ROWS = [OPENING + tokens(count, seed) for count, seed in [(9, 1), (20, 2), (9, 1), (14, 2), (30, 3), (5, 4)]]


def labelled(rows):
    return [{"input_ids": ids, "labels": [-100] * 35 + ids[35:]} for ids in rows]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda family: make_tiny_model(tmp_path_factory.mktemp(family), family))


def facts_of(folder):
    return facts_from_config("tiny", json.loads(Path(folder, "config.json").read_text()))


@pytest.fixture
def load(folder_of):
    def load(family="qwen3", bits=None, dtype=torch.float32, trained=True, **lora):
        folder = folder_of(family)
        quantization = bits and BitsAndBytesConfig(
            **{f"load_in_{bits}bit": True}, bnb_4bit_compute_dtype=dtype
        )
        base = AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype, quantization_config=quantization, device_map="cpu"
        )
        prepare_quantized_layers(base)
        torch.manual_seed(0)
        excluded = excluded_modules(facts_of(folder), False)
        config = LoraConfig(
            task_type="CAUSAL_LM",
            target_modules="all-linear",
            exclude_modules=excluded,
            lora_alpha=24,
            **lora,
        )
        model = get_peft_model(base, config)
        for name, weight in model.named_parameters():
            if "norm" in name or (trained and "lora_B" in name):
                weight.data += torch.randn_like(weight) / 20
        return model

    return load


@pytest.fixture
def trainer_of(tmp_path):
    def make(model, rows=ROWS, kind="SFT", **settings):
        usual = {
            "per_device_train_batch_size": 6,
            "activation_checkpointing": True,
            "max_length": 400,
            "max_steps": 1,
            "max_grad_norm": 0,
        }
        quiet = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True, "pad_to_multiple_of": None}
        config = getattr(trl, f"{kind}Config")(
            str(tmp_path), use_cpu=True, bf16=False, **usual | settings, **quiet
        )
        trainer_class, data = trl.SFTTrainer, labelled(rows)
        if kind == "DPO":
            trainer_class = type(
                "Encoded", (trl.DPOTrainer,), {"_prepare_dataset": lambda _, rows, *__: rows}
            )
            data = [
                {"prompt_ids": ids, "chosen_ids": ids[-4:], "rejected_ids": [*ids[-4:-2], 7]} for ids in rows
            ]
        tokenizer = AutoTokenizer.from_pretrained(model.name_or_path, pad_token="a")
        with keeping_float32(model):
            return trainer_class(
                model, args=config, train_dataset=Dataset.from_list(data), processing_class=tokenizer
            )

    return make


def one_step(trainer):
    """The loss and the gradients of trainer.train()."""
    gradients = {}
    for name, weight in trainer.model.named_parameters():
        if weight.requires_grad:
            weight.register_post_accumulate_grad_hook(
                lambda each, name=name: gradients.update({name: each.grad.clone()})
            )
    loss = trainer.train().training_loss
    return loss, torch.cat([gradients[name].flatten() for name in sorted(gradients)])


def assert_same(plain, fast, within=1e-4):
    assert fast[0] == pytest.approx(plain[0], rel=within / 10)
    assert (fast[1] - plain[1]).norm() < within * plain[1].norm()


def sped_up(model, capsys, *speedups):
    speed_up(model, ROWS[4], *speedups, packed=by_row.row_attention in speedups)
    assert "The speed-ups are on" in capsys.readouterr().out
    return model


def computed(model):
    """Collects how many tokens each pass computes."""
    sizes = []
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: sizes.append(ids[0].numel()))
    return sizes


def test_every_decoder_of_the_catalog_has_a_tiny_one(folder_of):
    tiny = {facts_of(folder_of(family)).model_type.removesuffix("_text") for family in DECODERS}
    listed = {
        model.model_type.removesuffix("_text")
        for model in catalog_models()
        if not model.architecture.encoder_depth
    }
    assert listed <= tiny


@pytest.mark.parametrize("family", DECODERS)
def test_loss_and_gradients_are_the_plain_path_s(family, load, trainer_of, folder_of, capsys):
    facts = facts_of(folder_of(family))
    shares = not (facts.hybrid or facts.moe)
    model = sped_up(load(family), capsys, *LAYERS, *[tree.shared_prefixes] * shares)
    sizes = computed(model)
    assert_same(one_step(trainer_of(load(family))), one_step(trainer_of(model)))
    assert sizes == [40 + 9 + 20 + 30 + 5 if shares else 6 * 70]

    if not (facts.hybrid or facts.needs_eager):
        packed = {"packing": True, "max_length": 180, "per_device_train_batch_size": 2}
        model = sped_up(load(family), capsys, *LAYERS, by_row.row_attention)
        assert_same(one_step(trainer_of(load(family), **packed)), one_step(trainer_of(model, **packed)))


@pytest.mark.parametrize("speedup", [tree.shared_prefixes, by_row.row_attention])
def test_rows_beyond_a_sliding_window_stay_exact(speedup, load, trainer_of, capsys):
    rows, model = (
        [tokens(100, 0) + tokens(60, seed) for seed in (1, 2)],
        sped_up(load("gemma3"), capsys, speedup),
    )
    assert_same(*(one_step(trainer_of(each, rows, packing=True)) for each in (load("gemma3"), model)))


@pytest.mark.parametrize(
    ("loading", "training"),
    [
        ({"bits": 4}, {}),
        ({"bits": 4}, {"kind": "DPO"}),
        ({"modules_to_save": ["norm"]}, {"kind": "DPO"}),
        ({"use_dora": True}, {"packing": True}),
        ({"lora_dropout": 0.2}, {}),
        ({}, {"neftune_noise_alpha": 5}),
        (
            {"use_rslora": True, "modules_to_save": ["embed_tokens"]},
            {"activation_checkpointing_kwargs": {"use_reentrant": True}},
        ),
    ],
)
def test_other_settings_stay_exact(loading, training, load, trainer_of, capsys):
    model = sped_up(load(**loading), capsys, *LAYERS, tree.shared_prefixes)
    assert_same(one_step(trainer_of(load(**loading), **training)), one_step(trainer_of(model, **training)))


def test_attention_is_computed_for_each_row(load, trainer_of, capsys, monkeypatch):
    calls, plain = [], by_row.sdpa_attention_forward

    def watched(module, query, key, value, mask, **named):
        calls.append((query.shape[2], mask))
        return plain(module, query, key, value, mask, **named)

    monkeypatch.setattr(by_row, "sdpa_attention_forward", watched)
    model = sped_up(load(), capsys, by_row.row_attention)
    calls.clear()
    one_step(trainer_of(model, packing=True, activation_checkpointing=False))
    assert sorted(calls[:6]) == sorted((len(row), None) for row in ROWS)


@pytest.mark.parametrize(("length", "passes"), [(100, [1, 1]), (150, [2, 1]), (300, [2, 2])])
def test_a_batch_recomputes_only_what_it_cannot_keep(length, passes, load, trainer_of, capsys):
    model, seen = sped_up(load(), capsys, selective_recompute(100, 1000)), []
    for at, layer in enumerate(model.get_decoder().layers):
        layer.self_attn.register_forward_hook(lambda *_, at=at: seen.append(at))
    one_step(trainer_of(model, [tokens(length, 0)]))
    assert [seen.count(0), seen.count(1)] == passes


def test_fewer_layers_are_kept_where_the_gpu_has_less_room(load, trainer_of, capsys):
    model = sped_up(load(), capsys, selective_recompute(1000, 9000))
    trainer = trainer_of(model)

    def cramped(_, ids):
        if ids[0].shape[1] > 450:
            raise torch.OutOfMemoryError

    model.get_input_embeddings().register_forward_pre_hook(cramped)
    fit_in_memory(trainer, longest_rows)
    assert (model.tokens_kept, trainer.args.per_device_train_batch_size) == (384, 6)


@pytest.mark.parametrize("pairs", [False, True])
def test_the_trial_batch_is_as_large_as_any_real_one(pairs, load, trainer_of, capsys):
    rows = [OPENING + tokens(20, seed) for seed in range(6)]
    items = [[[*row, 1, 2], [*row, 2, 1]] if pairs else [row] for row in rows]
    model = sped_up(load(), capsys, tree.shared_prefixes)
    trainer, sizes = trainer_of(model), computed(model)
    shared_batch_loss(trainer, 6, len(items[0][0]), measure_sharing(items) | {"sides": len(items[0])})
    assert sizes == [40 + 6 * (24 if pairs else 20) - 1]  # Its last token is padding.


@pytest.mark.parametrize("family", ["qwen3", "gemma2", "gemma3_vision", "gemma4", "phi4_mini"])
def test_answers_are_the_same(family, load, capsys):
    def answers(model):
        scores = []
        watch = [lambda _, logits: scores.append(logits.clone()) or logits]
        generate_answers(model.eval(), ROWS, 4, logits_processor=watch, min_new_tokens=4)
        return torch.stack(scores).nan_to_num(neginf=0)

    model = sped_up(load(family), capsys, tree.shared_prefixes, *LAYERS)
    torch.testing.assert_close(answers(model), answers(load(family)), atol=1e-4, rtol=1e-4)


def blind_to_rows(nodes, positions, dtype, plain=tree._ancestor_mask):
    return plain(nodes, torch.arange(len(nodes)), dtype)


def broken(*_):
    raise RuntimeError("no such kernel")


@pytest.mark.parametrize(("fault", "told"), [(blind_to_rows, "the gradients by"), (broken, "no such kernel")])
def test_a_faulty_speedup_is_told_of_and_leaves_the_model_plain(fault, told, load, capsys, monkeypatch):
    monkeypatch.setattr(tree, "_ancestor_mask", fault)
    model = load(trained=False)
    start, random_state = (
        {name: weight.clone() for name, weight in model.named_parameters()},
        torch.get_rng_state(),
    )
    speed_up(model, ROWS[4], *LAYERS, tree.shared_prefixes)
    shown = capsys.readouterr().out
    assert "goes the plain way" in shown and told in shown
    assert not any("forward" in vars(module) for module in model.modules())
    assert all(weight.equal(start[name]) and weight.grad is None for name, weight in model.named_parameters())
    assert torch.get_rng_state().equal(random_state)


def test_the_libraries_are_plain_again_once_the_model_is_gone(load, capsys):
    def patched():
        return [
            AttentionInterface()["sdpa"].__class__ is partial,
            trl.trainer.utils._use_triton(torch.device("cpu")),
        ]

    model = sped_up(load(), capsys, by_row.row_attention)
    assert patched() == [True, True]
    del model
    gc.collect()
    assert patched() == [False, False]


def test_gradients_that_are_a_fifth_off_fail_in_16_bits_too(load, capsys):
    def inflated(base):
        def forward(_, plain, inputs):
            return (result := plain(inputs)) + 0.2 * (result - result.detach())

        yield base.model.norm, forward

    speed_up(load(dtype=torch.bfloat16, trained=False), ROWS[4], inflated)
    assert "goes the plain way" in capsys.readouterr().out


def test_a_fault_in_the_gradients_alone_is_found(load, capsys):
    def detached(base):
        yield base.model.layers[0].mlp, lambda _, plain, inputs: plain(inputs).detach()

    speed_up(load(trained=False), ROWS[4], detached)
    assert "the gradients by" in capsys.readouterr().out


@pytest.mark.parametrize(("dtype", "bits"), [(torch.float16, 4), (torch.bfloat16, None), (torch.float32, 8)])
def test_the_check_passes_in_lower_precision(dtype, bits, load, capsys):
    sped_up(load(dtype=dtype, bits=bits, trained=False), capsys, *LAYERS, tree.shared_prefixes)


@pytest.mark.parametrize("bits", [None, 4])
def test_float16_products_hold_values_that_float16_cannot(bits, load, trainer_of, capsys):
    def huge():
        model = load("gemma3", bits)
        model.get_decoder().layers[0].pre_feedforward_layernorm.weight.data += 1e5
        return model

    model, products = sped_up(huge(), capsys, float16_matmuls), []
    model.get_decoder().layers[0].mlp.down_proj.base_layer.register_forward_hook(
        lambda _, __, result: products.append((result.abs().max() > 65504, result.grad_fn.name()))
    )
    assert_same(one_step(trainer_of(huge())), one_step(trainer_of(model)), within=0.01)
    assert products[0] == (True, "HalfProductBackward")


def test_only_long_rows_go_into_long_packs(tmp_path):
    rows = labelled([tokens(count, 0) for count in (50, 300, 60, 40, 70, 45)])
    config = partial(trl.SFTConfig, str(tmp_path), use_cpu=True, bf16=False, max_length=320)
    packs = pack_by_length(rows, config(packing=True), 128)
    assert sorted(map(sorted, packs["seq_lengths"])) == [[40], [45, 60], [50, 70], [300]]
    assert pack_by_length(rows, config(packing=False), 128).to_list() == rows
