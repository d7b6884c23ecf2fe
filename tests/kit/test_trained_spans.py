"""Whatever the conversation and the template, what is trained is what the model would have to write."""

import random
import re
from importlib.util import find_spec
from itertools import count, groupby
from pathlib import Path

import pytest

from lora_kit.tokens.encoders import ExchangeEncoder, LostMessageError, RowEncoder
from notebook_builder.data.tokenizer import load_tokenizer
from tests.kit.test_tokens import TOOL_ROW, encoder_of, trained
from tests.support.samples import chat
from tests.support.tiny_models import FAMILIES, make_tiny_tokenizer

CONVERSATIONS = 25
# The field that each template reads, taken from its source.
REASONING_FIELD = {"gpt_oss": "thinking"} | dict.fromkeys(
    ("qwen3", "qwen3_moe", "qwen3_5", "gemma4"), "reasoning_content"
)
WITH_TOOLS = {*REASONING_FIELD, "qwen3_2507", "qwen2_5", "llama3_1", "llama3_2", "lfm2", "base"}
ONE_CALL = {"gpt_oss", "llama3_1", "llama3_2"}
WORD = r"(?:system|user|result|thought|said|argument)\d+x"


def random_conversation(chance, family, thinking):
    """Each text is a word of its own that tells its kind. Reasoning is in the field that the template reads."""
    numbers = count()

    def word(kind):
        return f"{kind}{next(numbers)}x"

    def answer(calls):
        turn = {"role": "assistant", "content": ""}
        if thinking and family in REASONING_FIELD and chance.random() < 0.6:
            turn[REASONING_FIELD[family]] = word("thought")
        # Llama has no place for words beside a call, and gpt-oss none for both words and reasoning.
        may_speak = "llama" not in family and "thinking" not in turn
        if not calls or (may_speak and chance.random() < 0.5):
            turn["content"] = word("said")
        if calls:
            functions = [{"name": "stock", "arguments": {"item": word("argument")}} for _ in range(calls)]
            turn["tool_calls"] = [{"type": "function", "function": function} for function in functions]
        return turn | {"weight": 0} if chance.random() < 0.2 else turn

    with_tools = family in WITH_TOOLS and chance.random() < 0.7
    has_system = family != "gemma2" and chance.random() < 0.3
    messages = [{"role": "system", "content": word("system")}] if has_system else []
    for _ in range(chance.randint(1, 3)):
        messages.append({"role": "user", "content": word("user")})
        for _ in range(chance.randint(0, 2) if with_tools else 0):
            calls = 1 if family in ONE_CALL else chance.randint(1, 2)
            messages.append(answer(calls))
            messages += [{"role": "tool", "content": word("result")} for _ in range(calls)]
        messages.append(answer(0))
    messages[-1].pop("weight", None)
    return messages, TOOL_ROW["tools"] if with_tools else None


def as_exported(chance, turn):
    """The turn with its reasoning where some data set or other would have it."""
    turn = dict(turn)
    if thought := turn.pop("thinking", None) or turn.pop("reasoning_content", None):
        inline = {"content": f"<think>\n{thought}\n</think>\n\n{turn['content']}"}
        turn |= chance.choice([inline, {"thinking": thought}, {"reasoning_content": thought}])
    return turn


def trained_spans(sequences, decode):
    """Each run of trained tokens as text, with all the text before it."""
    for sequence in sequences:
        done = 0
        for is_trained, run in groupby(sequence["labels"], key=lambda label: label != -100):
            size = len(list(run))
            if is_trained:
                yield decode(sequence["input_ids"][:done]), decode(sequence["input_ids"][done : done + size])
            done += size


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_each_trained_span_is_one_answer_after_its_prompt(family, thinking, tmp_path):
    tokenizer = encoder_of(family, tmp_path).tokenizer.with_template("auto")
    encoder = RowEncoder(tokenizer, enable_thinking=thinking)
    stops = tuple(tokenizer.decode([stop]) for stop in tokenizer.model_stop_ids)

    def render(messages, tools, prompt):
        return tokenizer.apply_chat_template(
            messages, False, tools=tools, add_generation_prompt=prompt, enable_thinking=thinking
        )

    for seed in range(CONVERSATIONS):
        chance = random.Random(f"{family} {thinking} {seed}")
        messages, tools = random_conversation(chance, family, thinking)
        row = {"messages": [as_exported(chance, turn) for turn in messages], "tools": tools}
        answers = [
            at for at, turn in enumerate(messages) if turn["role"] == "assistant" and "weight" not in turn
        ]
        spans = list(trained_spans(encoder(row), tokenizer.decode))
        assert len(spans) == len(answers), seed
        assert list(trained_spans(encoder(row, "last"), tokenizer.decode)) == spans[-1:], seed
        for at, (before, span) in zip(answers, spans, strict=True):
            prompt = render(messages[:at], tools, prompt=True)
            assert (before + span).startswith(prompt) and before.rstrip() == prompt.rstrip(), seed
            assert sorted(re.findall(WORD, span)) == sorted(re.findall(WORD, str(messages[at]))), seed
            assert span.rstrip().endswith(stops), seed
            # The same answer, straight after a question, where no history can disturb the template.
            alone = [{"role": "user", "content": "?"}, messages[at]]
            header, whole = render(alone[:1], tools, prompt=True), render(alone, tools, prompt=False)
            written = whole.removeprefix(header).strip()
            if before.endswith(
                "<|channel>thought\n"
            ):  # After a tool's result, Gemma 4's prompt opens a thought.
                opened = written.startswith("<|channel>thought\n")
                written = written.removeprefix("<|channel>thought\n") if opened else f"<channel|>{written}"
            if family.startswith("phi"):  # It adds an end token after the last turn only.
                span, written = (text.removesuffix(tokenizer.eos_token).strip() for text in (span, written))
            assert span.strip() == written, seed


@pytest.mark.parametrize("family", ["qwen2_5", "qwen3", "gpt_oss"])
def test_an_untrained_answer_stays_untrained_when_everything_else_is_trained(family, tmp_path):
    row, encoder = chat("first ", "wrong", " second", "right"), encoder_of(family, tmp_path)
    row["messages"][1]["weight"] = 0
    [sequence] = encoder(row, "everything")
    assert re.findall("first|wrong|second|right", trained(sequence, encoder)) == ["first", "second", "right"]
    assert "wrong" in encoder.tokenizer.decode(sequence["input_ids"])


@pytest.mark.parametrize(
    ("row", "template"),
    [({"text": "<|begin_of_text|>Once"}, "auto"), (chat("<|begin_of_text|>Once", "more"), "none")],
)
def test_a_start_token_is_never_doubled(row, template, tmp_path):
    encoder = RowEncoder(encoder_of("llama3_2", tmp_path).tokenizer.with_template(template))
    assert encoder.tokenizer.decode(encoder(row)[0]["input_ids"]).startswith("<|begin_of_text|>Once")


def test_a_second_call_that_the_template_drops_is_an_error(tmp_path):
    asked, calling, *_ = TOOL_ROW["messages"]
    row = {**TOOL_ROW, "messages": [asked, calling | {"tool_calls": calling["tool_calls"] * 2}]}
    with pytest.raises(LostMessageError, match="only one in a turn"):
        encoder_of("gpt_oss", tmp_path)(row)


@pytest.mark.parametrize(("family", "stop"), [("gpt_oss", "<|call|>"), ("gemma4", "<|tool_response>")])
def test_the_token_that_ends_a_call_is_a_stop_token(family, stop, tmp_path):
    encoder = encoder_of(family, tmp_path)
    [sequence] = encoder({**TOOL_ROW, "messages": TOOL_ROW["messages"][:2]})
    assert sequence["labels"][-1] == encoder.tokenizer.convert_tokens_to_ids(stop) in encoder.stop_ids


def test_reasoning_tags_in_a_sentence_are_trained_or_reported(tmp_path):
    row, encoder = (
        chat("How?", "First. Put it between <think> and </think>, then reply."),
        encoder_of("qwen3", tmp_path),
    )
    assert row["messages"][1]["content"] in trained(encoder(row)[0], encoder)
    with pytest.raises(LostMessageError, match="the text before </think>"):
        ExchangeEncoder(encoder.tokenizer)(row)


@pytest.mark.parametrize(
    ("answer", "written"),
    [
        ("<think>\nHm.\n</think>\n\nYes.", "Hm.\n</think>\n\nYes."),
        ("Hm.\n</think>\n\nYes.", "Hm.\n</think>\n\nYes."),
        ("Yes.", "</think>\n\nYes."),
    ],
)
def test_a_template_that_strips_the_reasoning_which_its_prompt_asks_for(answer, written, tmp_path):

    template = Path(find_spec("trl").origin).parent / "chat_templates/deepseek_r1_distill.jinja"
    (make_tiny_tokenizer(tmp_path, "qwen3") / "chat_template.jinja").write_bytes(template.read_bytes())
    encoder = RowEncoder(load_tokenizer(str(tmp_path), "main"))
    assert trained(encoder(chat("Well?", answer))[0], encoder).strip() == f"{written}<｜end▁of▁sentence｜>"


def test_a_pair_is_rendered_with_its_tools(tmp_path):
    asked, calling, _, answer = TOOL_ROW["messages"]
    encoder = encoder_of("qwen2_5", tmp_path)
    chosen, rejected = encoder({**TOOL_ROW, "prompt": [asked], "chosen": [calling], "rejected": [answer]})
    assert "What to count" in encoder.tokenizer.decode(rejected["input_ids"])
    assert trained(chosen, encoder).startswith("<tool_call>") and trained(rejected, encoder).startswith(
        "Twelve."
    )
