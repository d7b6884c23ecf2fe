"""Each refusal of the matrix is given with its reason, and has evidence: the library fails, or the result is wrong."""

import re

import pytest
import torch
import trl
from datasets import Dataset
from jinja2 import TemplateError
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    BitsAndBytesConfig,
)

from lora_kit.export.gguf_export import write_gguf
from lora_kit.export.merging import merge_adapter
from lora_kit.export.ollama import derive_ollama_template, write_ollama_folder
from lora_kit.train.adapters import remember_start
from notebook_builder import check
from tests.kit.test_merging import TOKENS, load, logits, save_adapter
from tests.matrix.cases import (
    DIMENSIONS,
    PLAIN,
    REFUSED_PAIRS,
    RULES,
    SHAPES,
    name_of,
    recipe_for,
    rules_against,
)

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("offline")]

SHOWN = set()
# Random weights cannot show it. float16 ends at 65,504, which the activations of these trained models are
# reported to pass, and a T4 has no other 16-bit type.
LIMITS_OF_THE_GPU = {"float16 overflows"}
QUANTIZATIONS = {"4bit": {"load_in_4bit": True}, "8bit": {"load_in_8bit": True}}


def evidence(*rules):
    SHOWN.update(rules)
    return lambda test: test


def cases_of(rule):
    """Each of the rule's values once, beside the first of its others."""
    first = {name: values[0] for name, values in rule.when.items()}
    return [first | {name: value} for name, values in rule.when.items() for value in values]


def suited(part):
    """The plain case with this part, and a method and rows that go with it where it names none."""
    tries = [
        PLAIN | {"method": method, "shape": shape} | part
        for method in DIMENSIONS["method"]
        for shape in SHAPES
    ]
    return min(tries, key=lambda case: len(rules_against(case)))


REFUSED = {
    name_of(case): case
    for case in map(suited, [*REFUSED_PAIRS, *(part for rule in RULES.values() for part in cases_of(rule))])
}


def test_every_rule_has_evidence():
    assert set(RULES) == SHOWN | LIMITS_OF_THE_GPU


@pytest.mark.parametrize("case", REFUSED.values(), ids=REFUSED)
def test_the_form_refuses_with_the_reason(case, tiny, tmp_path):
    errors = check(recipe_for(case, tiny(case["family"]), tmp_path)).errors
    words = "|".join(RULES[name].words for name in rules_against(case))
    assert words
    assert any(re.search(words, error.message) for error in errors), errors


@pytest.fixture
def trainer(tiny, tmp_path):
    """TRL's own trainer, given the rows as they are."""

    def make(name, rows, family="qwen3", loader=AutoModelForCausalLM, lora=None, model=None, **settings):
        model = model or loader.from_pretrained(tiny(family), **{"num_labels": 1} if name == "Reward" else {})
        settings |= {"max_steps": 1, "use_cpu": True, "bf16": False, "save_strategy": "no"}
        return getattr(trl, f"{name}Trainer")(
            get_peft_model(model, lora) if lora else model,
            args=getattr(trl, f"{name}Config")(tmp_path, **settings),
            train_dataset=Dataset.from_list(rows),
            processing_class=AutoTokenizer.from_pretrained(tiny(family)),
            **{"reward_funcs": lambda completions, **_: [0.0] * len(completions)}
            if name in ("GRPO", "RLOO")
            else {},
        )

    return make


@evidence("sft needs answers", "dpo needs pairs", "reward needs pairs", "kto needs labels")
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("SFT", ["preference", "prompts"]),
        ("DPO", ["messages", "text", "labels", "prompts"]),
        ("Reward", ["messages", "text", "labels", "prompts"]),
        ("KTO", ["messages", "text", "prompts"]),
    ],
)
def test_trl_fails_on_another_methods_rows(trainer, name, shapes):
    loader = AutoModelForSequenceClassification if name == "Reward" else AutoModelForCausalLM
    for shape in shapes:
        with pytest.raises((KeyError, ValueError), match=r"chosen|completion|prompt|label"):
            trainer(name, SHAPES[shape], loader=loader, lora=LoraConfig(target_modules=["q_proj"]))


@evidence("sft needs answers")
def test_sft_would_imitate_answers_labelled_bad(trainer):
    sft = trainer("SFT", [row for row in SHAPES["labels"] if not row["label"]])
    labels = sft.data_collator([sft.train_dataset[0]])["labels"][0]
    assert "No." in sft.processing_class.decode(labels[labels != -100])


@evidence("no system role")
def test_gemma_2s_template_raises_on_a_system_message(tiny):
    with pytest.raises(TemplateError, match="System role"):
        AutoTokenizer.from_pretrained(tiny("gemma2")).apply_chat_template(SHAPES["system"][0]["messages"])


@evidence("t5 has only sft")
@pytest.mark.parametrize("name", ["DPO", "KTO", "GRPO", "RLOO"])
def test_trl_fails_on_an_encoder_decoder(trainer, name):
    rows = SHAPES["prompts" if name in ("GRPO", "RLOO") else "preference"]
    settings = {"max_completion_length": 4} if name in ("GRPO", "RLOO") else {}
    with pytest.raises((ValueError, IndexError), match=r"exactly one of input_ids|non-zero size"):
        trainer(name, rows, "t5", AutoModelForSeq2SeqLM, LoraConfig(target_modules=["q"]), **settings).train()


@evidence("t5 has only sft")
def test_an_encoder_decoders_score_head_would_be_neither_trained_nor_saved(trainer):
    lora = LoraConfig(task_type="SEQ_CLS", target_modules=["q"])
    model = trainer("Reward", SHAPES["preference"], "t5", AutoModelForSequenceClassification, lora).model
    assert {weight.requires_grad for weight in model.classification_head.parameters()} == {False}


@evidence("t5 needs a prompt", "t5 cannot pack")
def test_t5_needs_two_sides_and_does_not_keep_packed_rows_apart(tiny):
    model = load(tiny("t5"), AutoModelForSeq2SeqLM).eval()
    with pytest.raises(ValueError, match="exactly one of input_ids"):
        model(input_ids=TOKENS)
    other, places = TOKENS.clone(), torch.tensor([[0, 1, 2, 3] * 2])
    other[0, :4] += 1
    first, second = (
        model.encoder(ids, position_ids=places).last_hidden_state[0, 4:] for ids in (TOKENS, other)
    )
    assert not torch.allclose(first, second, atol=1e-3)


@evidence("hybrids cannot pack")
@pytest.mark.parametrize("family", RULES["hybrids cannot pack"].when["family"])
def test_a_hybrid_raises_on_packed_rows(trainer, family):
    with pytest.raises(ValueError, match=r"causal_conv1d|[Pp]acked"):
        trainer("SFT", SHAPES["text"], family, packing=True, max_length=128).train()


@evidence("no class that scores")
@pytest.mark.parametrize("family", RULES["no class that scores"].when["family"])
def test_transformers_has_no_class_that_scores(tiny, family):
    with pytest.raises(ValueError, match="Unrecognized configuration class"):
        AutoModelForSequenceClassification.from_pretrained(tiny(family), num_labels=1)


@evidence("a reward model has no head", "ollama and scores")
def test_a_reward_model_has_no_output_layer_and_writes_nothing(tiny):
    model = AutoModelForSequenceClassification.from_pretrained(tiny("qwen3"), num_labels=1)
    assert not model.can_generate()
    model = get_peft_model(model, LoraConfig(task_type="SEQ_CLS", modules_to_save=["lm_head"]))
    assert not [name for name, _ in model.named_parameters() if "lm_head" in name]


@evidence("biases move the reference")
@pytest.mark.parametrize("bias", ["all", "lora_only"])
def test_trained_biases_move_the_reference_too(tiny, tmp_path, bias):
    model = save_adapter(tiny("qwen2_5"), tmp_path, bias=bias)
    with model.disable_adapter():
        assert not torch.allclose(logits(model), logits(load(tiny("qwen2_5"))), atol=1e-3)


def quantized(folder, mode):
    return load(folder, quantization_config=BitsAndBytesConfig(**QUANTIZATIONS[mode]))


@evidence("dora in 8 bits")
def test_dora_fails_on_8_bit_weights(tiny):
    logits(model := quantized(tiny("qwen3"), "8bit"))  # The measure before training.
    model = get_peft_model(model, LoraConfig(use_dora=True, target_modules="all-linear"))
    with pytest.raises(AttributeError, match="NoneType"):
        model.train()(input_ids=TOKENS, labels=TOKENS).loss.backward()


@evidence("quantized starts")
@pytest.mark.parametrize("mode", QUANTIZATIONS)
def test_starts_that_need_the_real_weights(tiny, tmp_path, mode):
    def start(how):
        return get_peft_model(
            quantized(tiny("qwen3"), mode), LoraConfig(target_modules="all-linear", init_lora_weights=how)
        )

    with pytest.raises(TypeError, match="initialize PiSSA under float32"):
        start("pissa")
    with pytest.raises(RuntimeError, match="Only Tensors of floating point"):
        start("orthogonal")
    # OLoRA runs, but rounds the rewritten weights anew, and no adapter can hold that.
    model = start("olora")
    remember_start(model).save(model, tmp_path)
    reloaded = PeftModel.from_pretrained(quantized(tiny("qwen3"), mode), tmp_path)
    assert not torch.allclose(logits(reloaded), logits(model), atol=1e-3)


@evidence("variants on experts")
@pytest.mark.parametrize(
    "variant",
    [
        {"use_dora": True},
        {"lora_dropout": 0.1},
        *({"init_lora_weights": how} for how in ("pissa", "olora", "orthogonal")),
    ],
    ids=str,
)
def test_peft_fails_on_experts(tiny, variant):
    with pytest.raises(
        (ValueError, AttributeError), match=r"ParamWrapper does not work|Experts. object has no"
    ):
        get_peft_model(load(tiny("qwen3_moe")), LoraConfig(target_modules="all-linear", **variant))


def export_to_ollama(model, folder):
    tokenizer = AutoTokenizer.from_pretrained(model)
    write_ollama_folder(model, folder, tokenizer, None, {}, write_gguf(model, folder, tokenizer))


@evidence("ollama and architectures")
@pytest.mark.parametrize("family", RULES["ollama and architectures"].when["family"])
def test_the_export_has_no_route_for_these(tiny, tmp_path, family):
    with pytest.raises(ValueError, match="none was written"):
        export_to_ollama(tiny(family), tmp_path)


@evidence("ollama and trained heads")
@pytest.mark.parametrize("family", RULES["ollama and trained heads"].when["family"])
def test_the_export_has_no_place_for_a_trained_head(tiny, tmp_path, family):
    targets = r"(?!.*vision).*\.q_proj"
    save_adapter(tiny(family), tmp_path / "adapter", modules_to_save=["lm_head"], target_modules=targets)
    AutoTokenizer.from_pretrained(tiny(family)).save_pretrained(tmp_path / "adapter")
    merged = merge_adapter(tiny(family), None, tmp_path / "adapter", tmp_path / "merged")
    with pytest.raises(ValueError, match="without lm_head and embed_tokens"):
        export_to_ollama(merged, tmp_path / "ollama")


@evidence("ollama and plain text")
def test_ollama_would_wrap_text_in_a_format_that_it_was_not_trained_in(tiny):
    assert "<|im_start|>user" in derive_ollama_template(
        AutoTokenizer.from_pretrained(tiny("qwen3")), None, {}
    )


def test_what_trl_does_with_an_earlier_adapter_outside_the_layers(trainer, tiny, tmp_path):
    """One on lm_head is refused. One on the embeddings is not, since the reference model gets it too."""
    with pytest.raises(ValueError, match="lm_head"):
        trainer("SFT", SHAPES["text"], lora=LoraConfig(target_modules=["lm_head"]))
    model = save_adapter(tiny("qwen3"), tmp_path, target_modules=["embed_tokens"])
    layer = trainer("DPO", SHAPES["preference"], model=model).model.get_input_embeddings()
    assert torch.equal(layer.lora_embedding_A["ref"], layer.lora_embedding_A["default"])
