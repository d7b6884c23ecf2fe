"""The same tables, read for each method."""

import pytest

from lora_kit import load_rows
from lora_kit.io.cells import is_good
from notebook_builder import Recipe
from notebook_builder.plan.facts import read_data
from notebook_builder.tasks import find_task, seq2seq
from tests.data.rows import chat, jsonl, said
from tests.support.tiny_models import make_tiny_tokenizer

ASKED = chat("user: Q")
GOOD, BAD = chat("assistant: good"), chat("assistant: bad")
PAIR = {"prompt": ASKED, "chosen": GOOD, "rejected": BAD}


@pytest.fixture
def read(tmp_path):
    def read(method, records, changes=(), family=None):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text(jsonl(*records))
        recipe = Recipe().override({"method": method, "data.source": str(path), **dict(changes)})
        model = family and str(make_tiny_tokenizer(tmp_path / family, family))
        task = seq2seq.TASK if "t5" in (family or "") else find_task(method)
        report = read_data(task, recipe, model)
        train = report.selection.train  # A notebook that is told its columns must agree.
        assert load_rows(path, quiet=True, **vars(train.settled_options)).rows == train.rows
        return report

    return read


@pytest.mark.parametrize("method", ["dpo", "kto", "reward"])
@pytest.mark.parametrize(
    ("record", "changes"),
    [
        ({"prompt": "Q", "chosen": "good", "rejected": "bad"}, {}),
        (PAIR, {}),
        ({"chosen_messages": ASKED + GOOD, "rejected_messages": ASKED + BAD}, {}),
        ({"chosen": ASKED + GOOD, "rejected": ASKED + BAD, "score_chosen": 8}, {}),
        ({"prompt": "Q", "chosen": ASKED + GOOD, "rejected": ASKED + BAD, "messages": ASKED + GOOD}, {}),
        ({"system": "", "question": "Q", "chosen": "good", "rejected": "bad"}, {}),
        ({"Said": "Q", "chosen": "good", "rejected": "bad"}, {"data.prompt_column": "said"}),
        ({"x": "Q", "chosen": "good", "rejected": "bad"}, {"data.prompt_template": "{x}"}),
        (
            {
                "conversations": [{"from": "human", "value": "Q"}],
                "chosen": {"from": "gpt", "value": "good"},
                "rejected": {"from": "gpt", "value": "bad"},
            },
            {},
        ),
    ],
)
def test_pairs(read, method, record, changes):
    assert read(method, [record], changes).selection.rows == [PAIR]


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "Q", "completion": "bad", "label": False},
        {"prompt": ASKED, "completion": BAD, "label": 0},
        {"instruction": "Q", "input": "", "output": "bad", "kto_tag": "no"},
        {"messages": ASKED + BAD, "label": "undesirable"},
    ],
)
def test_good_and_bad_labels(read, record):
    assert read("kto", [record]).selection.rows == [{"prompt": ASKED, "completion": BAD, "label": False}]


@pytest.mark.parametrize(
    ("record", "answer"),
    [
        ({"question": "Q", "answer": "Add.\n#### 007"}, "Add.\n#### 007"),
        ({"problem": "Q", "solution": "Add.", "answer": 7}, "7"),
        ({"prompt": ASKED, "ground_truth": "7"}, "7"),
        ({"messages": ASKED + GOOD}, "good"),
        ({"text": "Q", "category": "cards"}, "cards"),
        (PAIR, "good"),
        ({"chosen": ASKED + GOOD, "rejected": ASKED + BAD}, "good"),
        ({"prompt": "Q", "completion": "good", "label": True}, "good"),
    ],
)
def test_prompts_with_their_right_answers(read, record, answer):
    assert read("grpo", [record]).selection.rows == [{"prompt": ASKED, "answer": answer}]


@pytest.mark.parametrize("record", [{"prompt": "Q"}, {"anything": "Q"}, {"messages": ASKED}, {"text": "Q"}])
def test_prompts_alone(read, record):
    assert read("rloo", [record], {"rewards.use": ["length"]}).selection.rows == [{"prompt": ASKED}]
    assert read("rloo", [record]).selection.rows == [{"prompt": ASKED}]


def test_only_your_own_function_gets_the_other_columns(read):
    record = {"prompt": "Q", "answer": "7", "level": 3, "image": "cat.png"}
    assert read("grpo", [record]).selection.rows == [{"prompt": ASKED, "answer": "7"}]
    report = read("grpo", [record], {"rewards.use": ["custom"]})
    assert report.selection.rows == [
        {"prompt": ASKED, "answer": "7", "level": "3", "image_column": "cat.png"}
    ]
    assert "'image' as 'image_column'" in said(report)


@pytest.mark.parametrize(
    ("method", "fine", "fault", "words"),
    [
        ("dpo", PAIR, {"rejected": ""}, "the answer is empty"),
        ("dpo", PAIR, {"chosen": ASKED + GOOD, "rejected": chat("user: R") + BAD}, "different prompts"),
        ("dpo", PAIR, {"rejected": GOOD}, "same answer on both sides"),
        ("dpo", PAIR, {"chosen": BAD, "rejected": GOOD}, "opposite verdict"),
        ("kto", {"prompt": "Q", "completion": "A", "label": 1}, {"label": 0}, "opposite verdict"),
        ("kto", {"prompt": "Q", "completion": "A", "label": 1}, {"label": "so-so"}, "neither good nor bad"),
        ("grpo", {"prompt": "Q", "answer": "7"}, {"answer": " "}, "the answer is empty"),
        ("grpo", {"prompt": "Q", "completion": "7", "label": 1}, {"label": 0}, "labelled bad"),
        ("grpo", {"prompt": "Q", "answer": "7", "tools": []}, {"tools": [{"name": "f"}]}, "uses tools"),
    ],
)
def test_a_faulty_row_is_named(read, method, fine, fault, words):
    (message,) = [line for line in said(read(method, [fine, fine | fault])).split("\n") if words in line]
    assert "line 2" in message


def test_a_pair_is_previewed_as_two_answers_to_one_prompt(read):
    report = read("dpo", [PAIR], {"data.system_prompt": "Be kind."}, "qwen3")
    chosen, rejected = report.preview(0, 100)
    assert chosen[0] == rejected[0] and chosen[0][0] == "context" and "Be kind." in chosen[0][1]
    assert chosen[1:3] == [("trained", "good"), ("stop", "<|im_end|>")] and rejected[1] == ("trained", "bad")
    assert report.preview_headings(0) == ["Chosen", "Rejected"]
    assert read("kto", [PAIR]).preview_headings(0) == ["Good", "Bad"]


def test_a_pair_is_as_long_as_its_longer_side(read):
    report = read("dpo", [PAIR | {"rejected": "bad " * 50}], family="qwen3")
    short, long = (sequence.length for sequence in report.lengths.sequences)
    assert short < long and report.lengths.for_planning() == [long]


def test_a_prompt_ends_where_the_model_starts_and_is_left_out_whole_when_too_long(read):
    report = read(
        "grpo", [{"prompt": "Q", "answer": "77"}], {"generation.max_completion_length": 10}, "qwen3"
    )
    length = report.lengths.longest
    [[(role, text)]] = report.preview(0, length + 10)
    assert role == "context" and text.endswith("assistant\n<think>\n\n</think>\n\n") and "77" not in text
    assert report.preview(0, length + 9) == [[("cut", text)]]
    assert report.problems == ()


def test_an_encoder_decoder_reads_the_prompt_and_writes_the_answer(read):
    report = read("sft", [{"prompt": "Q", "response": "good"}], family="t5")
    assert report.preview(0, 100) == [[("context", "Q</s>"), ("trained", "good"), ("stop", "</s>")]]
    assert report.problems == ()


def test_a_hub_sets_class_names_say_which_answers_are_good():
    assert list(map(is_good, ["neg", "pos", "Positive", 0, True])) == [False, True, True, False, True]
