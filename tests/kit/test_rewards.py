from fractions import Fraction

import pytest

from lora_kit.train.rewards import (
    exact_match_reward,
    final_number,
    final_number_reward,
    length_reward,
    regex_reward,
    valid_json_reward,
)


def said(*texts):
    return [[{"role": "assistant", "content": text}] for text in texts]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("She has 3 + 4 = <<3+4=7>>7 pens.\n#### 7", 7),
        ("#### 1,080\nThat took 3 steps.", 1080),
        ("#### Step 1\nAdd 2 and 3 to get 5.", 5),
        ("It costs $1,234.50.", "1234.5"),
        ("The sizes are 1,2,3", 3),
        ("It fell to -4 degrees", -4),
        ("A loss of -$15", -15),
        ("It is \u22122", -2),
        ("Take 10 - 3, which is 7", 7),
        ("About .5 of it", "1/2"),
        ("3/4 of the cake", "3/4"),
        ("2 1/2 hours", "5/2"),
        ("1.5e3 metres", 1500),
        (r"So \boxed{12}, as 3 times 4 shows.", 12),
        (r"\boxed{1} is wrong; \boxed{\frac{1}{4}}", "1/4"),
        (r"\boxed{-\dfrac12}", "-1/2"),
        (r"\boxed{10{,}000}", 10000),
        (r"\boxed{\$18}", 18),
        (r"\boxed{25 \text{ cm}^2}", 25),
    ],
)
def test_the_final_number_however_it_is_written(text, number):
    assert final_number(text) == (Fraction(number),)


@pytest.mark.parametrize("text", ["", "I do not know", "5-7", "5 or 7", "1/0", "9" * 5000, r"3 \boxed{x}"])
def test_no_single_number(text):
    assert final_number(text) == ()


def test_final_number_compares_values_and_not_digits():
    answers = said("It is 72.", "72.0", "$72", "720", "172", "-72", "7.2", "72, or maybe 73", "")
    assert final_number_reward(answers, answer=["48 + 24\n#### 72"] * 9) == [1, 1, 1, 0, 0, 0, 0, 0, 0]
    assert final_number_reward(["none"], answer=["none"]) == [0]


def test_a_percentage_matches_its_number_and_its_share():
    written, right = ["25%", "25%", "0.25", "25 percent", "0.25%"], ["25", "0.25", "25%", "25%", "25%"]
    assert final_number_reward(written, answer=right) == [1, 1, 1, 1, 0]


def test_thinking_is_not_judged():
    answers = said("<think>It is 4</think>5", "<think>It is 5</think>4", "<think>It is 5", "4?</think> 5")
    assert final_number_reward(answers, answer=["5"] * 4) == [1, 0, 0, 1]
    assert exact_match_reward(answers, answer=["5"] * 4) == [1, 0, 0, 1]


def test_exact_match_ignores_only_case_and_spacing():
    answers = said(" new\n YORK ", "New York.", "NewYork", "")
    assert exact_match_reward(answers, answer=["New York"] * 3 + [""], prompts=[]) == [1, 0, 0, 0]


def test_valid_json_is_an_object_or_a_list_alone():
    bad = ["7", '"a"', "{'a': 1}", '{"a": NaN}', "```json\n{}\n```", "{} and more", "[" * 100_000, ""]
    assert valid_json_reward(said(' {"a": [1]}\n', "[]", *bad)) == [1, 1] + [0] * len(bad)


def test_a_pattern_matches_anywhere_and_across_lines():
    assert regex_reward(r"a.b")(said("x a\nb y", "ab")) == [1, 0]
    assert regex_reward(r"^\d+$")(said(" 12\n", "12 cows")) == [1, 0]


def test_length_peaks_at_the_target():
    assert length_reward(10)(said(*("x" * size for size in (0, 5, 10, 20, 40)))) == [0, 0.5, 1, 0.5, 0.25]
