"""The preview, the trainer's batches and TRL's own masks agree."""

from types import SimpleNamespace

import pytest

from lora_kit.tokens.chat_templates import CHATML, use_template
from lora_kit.tokens.encoders import (
    TRAINING_DAY,
    ChatEncoder,
    ExchangeEncoder,
    LostMessageError,
    PromptEncoder,
    RowEncoder,
)
from lora_kit.tokens.sequences import split_by_role
from notebook_builder import Recipe, check
from notebook_builder.data.tokenizer import load_tokenizer
from tests.support.samples import chat, write_rows
from tests.support.tiny_models import FAMILIES, make_tiny_model, make_tiny_tokenizer

CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "stock", "arguments": {"item": "bolt"}}}
SCHEMA = {"type": "object", "properties": {"item": {"type": "string", "description": "What to count"}}}
TOOL_ROW = {
    "messages": [
        {"role": "user", "content": "Any bolts?"},
        {"role": "assistant", "content": "", "tool_calls": [CALL]},
        {"role": "tool", "name": "stock", "tool_call_id": "abcdefghi", "content": "12"},
        {"role": "assistant", "content": "Twelve."},
    ],
    "tools": [
        {"type": "function", "function": {"name": "stock", "description": "Count", "parameters": SCHEMA}}
    ],
}
ROWS = [chat("Room 007?", "the héllo 42"), chat("a?", "one", "b?", "two")]
REWRITE_EARLIER_ANSWERS = {"qwen3", "qwen3_5", "qwen3_moe", "gpt_oss"}


def encoder_of(family, folder, **options):
    return RowEncoder(load_tokenizer(str(make_tiny_tokenizer(folder, family)), "main"), **options)


def trained(sequence, encoder):
    return encoder.tokenizer.decode([label for label in sequence["labels"] if label != -100])


def labels_built_by_trainer(folder, tokenizer, rows, **settings):
    from datasets import Dataset
    from transformers import AutoModelForCausalLM
    from trl import SFTConfig, SFTTrainer

    config = SFTConfig(
        output_dir=str(folder / "out"), use_cpu=True, bf16=False, pad_to_multiple_of=None, **settings
    )
    model = AutoModelForCausalLM.from_pretrained(folder)
    trainer = SFTTrainer(model, config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer)
    batches = (trainer.data_collator([row]) for row in trainer.train_dataset)
    return [{name: batch[name][0].tolist() for name in ("input_ids", "labels")} for batch in batches]


@pytest.mark.model
@pytest.mark.parametrize("family", FAMILIES)
def test_the_preview_equals_the_trainers_labels(family, tmp_path, monkeypatch):
    from lora_kit.tokens.shipped_tokenizer import load_shipped_tokenizer

    # TRL prints today's date where a template asks for one.
    monkeypatch.setattr(
        "transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: TRAINING_DAY)
    )
    folder = make_tiny_model(tmp_path / family, family)
    report = check(
        Recipe(model={"id": str(folder)}, data={"source": write_rows(tmp_path / "r.jsonl", ROWS)})
    ).data
    previewed = [report.encoder(row) for row in ROWS]
    tokenizer = load_shipped_tokenizer(str(folder), "main")
    if family == "base":
        use_template(tokenizer, CHATML)
    encoder = RowEncoder(tokenizer, enable_thinking=False)
    ours = labels_built_by_trainer(folder, tokenizer, [sequence for row in ROWS for sequence in encoder(row)])
    assert ours == previewed[0] + previewed[1]
    assert report.preview(0, None) == [split_by_role(ours[0], encoder)]
    assert all(set(sequence["labels"]) & set(encoder.stop_ids) for sequence in ours)

    # TRL's own masks: by its template for the family, and else by its prompt and completion columns.
    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    if family in ("base", "unknown"):
        prompt, answer = ROWS[0]["messages"]
        row = {"prompt": [prompt], "completion": [answer]}
        assert previewed[0] == labels_built_by_trainer(folder, tokenizer, [row])
        assert trained(previewed[1][0], encoder).split() == [
            word + encoder.stop_token for word in ("one", "two")
        ]
        return
    theirs = labels_built_by_trainer(
        folder, tokenizer, [row | no_thinking for row in ROWS], assistant_only_loss=True
    )
    assert previewed[0] == theirs[:1]
    if family in REWRITE_EARLIER_ANSWERS:
        answers = "".join(trained(sequence, encoder) for sequence in previewed[1])
        assert answers == trained(theirs[1], encoder).replace("<|end|>", "<|return|>")
    else:
        assert previewed[1] == theirs[1:]


@pytest.mark.model
def test_a_real_tokenizer_splits_numbers_alike_in_the_preview_and_the_notebook(tmp_path):
    from transformers import AutoTokenizer

    from lora_kit.tokens.shipped_tokenizer import load_shipped_tokenizer

    model, row = (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        chat("In 2024,  12345 x  7\n\n 3.50€", "Steps:\n\n1. a1b22"),
    )
    previewed = RowEncoder(load_tokenizer(model, "main"))(row)
    load_shipped_tokenizer(model, "main").save_pretrained(tmp_path)
    for tokenizer in (load_shipped_tokenizer(model, "main"), AutoTokenizer.from_pretrained(tmp_path)):
        assert RowEncoder(tokenizer)(row) == previewed


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "base"])
def test_each_answer_follows_the_prompt_that_it_gets_in_use(family, thinking, tmp_path):
    encoder = encoder_of(family, tmp_path, enable_thinking=thinking)
    texts = [encoder.tokenizer.decode(sequence["input_ids"]) for sequence in encoder(ROWS[1])]
    for turn, text in ((1, texts[0]), (3, texts[-1])):
        assert text.startswith(encoder.render(ROWS[1]["messages"][:turn], prompt=True))
    if FAMILIES[family].adds_bos:
        assert texts[0].count(FAMILIES[family].bos) == 1


@pytest.mark.parametrize("train_on", ["assistant", "last", "everything"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_smaller_encoders_of_notebooks_agree_with_the_apps(family, train_on, tmp_path):
    tokenizer = encoder_of(family, tmp_path).tokenizer.with_template("auto")
    apps, exchange, chats, prompts = (
        kind(tokenizer, train_on, enable_thinking=False)
        for kind in (RowEncoder, ExchangeEncoder, ChatEncoder, PromptEncoder)
    )
    assert exchange(ROWS[0]) == apps(ROWS[0])
    assert chats(ROWS[1]) == prompts(ROWS[1]) == apps(ROWS[1])
    with pytest.raises(ValueError, match="not one prompt with its answer"):
        exchange(ROWS[1])


def test_a_template_that_heads_stored_answers_differently(tmp_path):
    encoder = encoder_of("smollm2", tmp_path)
    encoder.tokenizer.chat_template += "{% if add_generation_prompt %}Hmm. {% endif %}"
    [sequence] = encoder(chat("a?", "7"))
    assert encoder.tokenizer.decode(sequence["input_ids"]).endswith("assistant\nHmm. 7<|im_end|>\n")
    assert trained(sequence, encoder).strip() == "7<|im_end|>"


@pytest.mark.parametrize(
    ("train_on", "expected"), [("assistant", "one<|im_end|>\ntwo<|im_end|>\n"), ("last", "two<|im_end|>\n")]
)
def test_the_user_chooses_what_is_trained(train_on, expected, tmp_path):
    encoder = encoder_of("qwen2_5", tmp_path, train_on=train_on)
    assert [trained(sequence, encoder) for sequence in encoder(ROWS[1])] == [expected]
    [whole] = encoder(ROWS[1], train_on="everything")
    assert whole["labels"] == whole["input_ids"]


@pytest.mark.parametrize("family", ["qwen2_5", "qwen3", "qwen3_5", "llama3_1", "gemma4", "gpt_oss"])
def test_a_tool_call_is_trained_and_its_result_is_not(family, tmp_path):
    encoder = encoder_of(family, tmp_path)
    text = "".join(trained(sequence, encoder) for sequence in encoder(TOOL_ROW))
    assert all(part in text for part in ("stock", "bolt", "Twelve."))
    assert "12" not in text
    assert '\\"' not in text


@pytest.mark.parametrize("family", ["smollm2", "phi3_5", "unknown"])
def test_a_lost_tool_call_is_an_error_that_chatml_mends(family, tmp_path):
    encoder = encoder_of(family, tmp_path)
    with pytest.raises(LostMessageError, match="leaves out a tool call"):
        encoder(TOOL_ROW)
    mended = RowEncoder(encoder.tokenizer.with_template("chatml"))
    assert '"item": "bolt"' in trained(mended(TOOL_ROW)[0], mended)


def test_a_lost_message_is_an_error(tmp_path):
    row = {"messages": [*ROWS[0]["messages"], {"role": "tool", "content": "99"}, *ROWS[0]["messages"]]}
    with pytest.raises(LostMessageError, match="a message from the tool"):
        encoder_of("phi3_5", tmp_path)(row)


@pytest.mark.model
def test_tokens_do_not_depend_on_the_day(tmp_path):
    from transformers import AutoTokenizer

    encoder = RowEncoder(AutoTokenizer.from_pretrained(make_tiny_tokenizer(tmp_path, "llama3_2")))
    assert "Today Date: 01 Jan 2026" in encoder.tokenizer.decode(encoder(ROWS[0])[0]["input_ids"])
