"""Whether the chosen rewards can score the data, and the reading of the user's own function."""

import re

import pytest

from notebook_builder import Recipe, check
from notebook_builder.recipe import OPTIONS
from notebook_builder.recipe.methods import EXAMPLE_REWARD
from notebook_builder.render.cells import render_cells
from notebook_builder.tasks._reward_checks import try_rewards
from notebook_builder.tasks._reward_code import check_reward_code
from tests.data.rows import jsonl
from tests.support.cells import defined_in
from tests.support.samples import recipe_of

HEAD = "def reward(completions, **columns):\n"
SOUND = HEAD + "    return [1.0] * len(completions)\n"


@pytest.fixture
def problems(tmp_path, offline):
    def problems(answers=("7",) * 30, column="answer", **rewards):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.jsonl"
        path.write_text(jsonl(*({"prompt": f"Q{n}", column: text} for n, text in enumerate(answers))))
        recipe = Recipe(method="grpo", data={"source": str(path)}, rewards=rewards)

        def found(recipe):
            return [problem for problem in check(recipe).problems if problem.key.startswith("rewards.")]

        for problem in found(recipe):
            for fix in problem.fixes:
                assert problem not in found(recipe.override(fix.changes)), fix.label
        return [(problem.level, problem.message) for problem in found(recipe)]

    return problems


@pytest.mark.parametrize(
    ("given", "level", "words"),
    [
        ({"use": []}, "error", "at least one"),
        ({"final_number_weight": 0}, "error", "Every weight is 0"),
        ({"use": ["length", "valid_json"], "length_weight": 0}, "notice", "teaches nothing"),
        ({"column": "sum"}, "error", "must compare with each prompt's right answer"),
        ({"answers": ["cards"] * 30}, "error", "30 end on no single number"),
        ({"answers": ["7"] * 29 + ["many"]}, "warning", "line 30"),
        ({"answers": ["word " * 21] * 30, "use": ["exact_match"]}, "warning", "word for word"),
        ({"use": ["regex"]}, "error", "Give a pattern"),
        ({"use": ["regex"], "pattern": "(a"}, "error", "not a regular expression"),
        ({"use": ["regex"], "pattern": "a{99999999999}"}, "error", "not a regular expression"),
        ({"use": ["regex"], "pattern": "<think>.*"}, "warning", "never sees the thinking"),
        ({"use": ["length"], "target_characters": 5000}, "warning", "cannot reach"),
        (
            {"use": ["custom"], "code": SOUND.replace("**", "levl, **"), "column": "level"},
            "error",
            "mean level?",
        ),
    ],
)
def test_rewards_that_would_teach_nothing_are_named_and_each_fix_works(problems, given, level, words):
    ((found, message),) = problems(**given)
    assert found == level and words in message


def test_sound_rewards_raise_nothing(problems):
    rules = ["exact_match", "final_number", "regex", "valid_json", "length", "custom"]
    assert problems(use=rules, pattern=r"\d", code=SOUND.replace("**", "answer, **")) == []
    assert problems(use=["length"], column="sum") == []


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (HEAD + "return 1", "Line 2 is not valid Python"),
        (SOUND + "return 1", "Line 3 is not valid Python"),
        ("x = " + "-" * 9000 + "1", "nested too deeply"),
        (SOUND.replace("reward", "my_score"), "function named reward"),
        ("async " + SOUND, "function named reward"),
        ("def reward(**columns): return []", "parameter named completions"),
        ("def reward(completions): return []", "**columns"),
        ("def reward(completions, /, **columns): return []", "by name"),
        (HEAD + "    def inner(): return 1", "returns nothing"),
        ("model = 1\n" + SOUND, "the name model"),
        ("def load_rewards(): pass\n" + SOUND, "the name load_rewards"),
        ("import math as torch\n" + SOUND, "the name torch"),
        (HEAD + "    global tokenizer\n    return []", "the name tokenizer"),
        ("task = {}\n" + SOUND, "the name task"),
        ("class kit: pass\n" + SOUND, "the name kit"),
        ("attempt = 1\n" + HEAD + "    return [attempt]", "the name attempt"),
        ("from math import *\n" + SOUND, "import *"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_function_is_named(code, words):
    (problem,) = check_reward_code(code, ["answer"])
    assert problem.level == "error" and words in problem.message


def test_usual_functions_pass():
    local = "import re, json\nMY_WORDS = [w for w in 'ab']\n" + HEAD + "    model = 1\n    return [model]"
    for code in (EXAMPLE_REWARD, local, SOUND.replace("**", "prompts, answer, level=None, **")):
        assert list(check_reward_code(code, ["answer"])) == []
    assert list(check_reward_code(SOUND.replace("**", "unseen, **"), None)) == []


@pytest.mark.parametrize(
    "opening",
    [
        "class Example: pass\nclass Result: pass\nRow = Message = State = dict",  # Types that are not pasted.
        "values, loss, ranking, cut = 1, 2, 3, 4",  # Of other tasks.
        "from typing import Mapping\nfrom statistics import fmean\nimport pandas",
        "MINE = {}\nfor name, label in ['ab']:\n    MINE[name] = label",
    ],
)
def test_names_that_would_do_no_harm_pass(opening):
    assert list(check_reward_code(f"{opening}\n{SOUND}", [])) == []


@pytest.mark.parametrize(
    "changes",
    [
        {
            "output.storage": "hub",
            "lora.top_layers": 2,
            "data.source": "/a.csv",
            "data.read_in_notebook": True,
        },
        {"output.storage": "drive", "model.adapter": "some/adapter", "data.eval_source": "some/set"},
        {"method": "rloo", "hardware.num_gpus": 2, "output.report_to": ["wandb"]},
    ],
    ids=["hub", "drive", "two"],
)
def test_every_global_name_of_a_notebook_with_rewards_is_guarded(changes, offline):
    usual = {"method": "grpo", "rewards.use": OPTIONS["rewards.use"].words, "rewards.model_id": "some/judge"}
    usual |= {"output.ollama": True, "output.push_to_hub": True, "training.keep_best": True}
    plan = check(recipe_of(usual, changes))
    code = "\n".join(cell.source for cell in render_cells(plan) if cell.kind != "markdown")
    names = defined_in(re.sub(r"^%.*", "", code, flags=re.M)) - {"reward", "_"}
    passing = [
        name for name in names if not any(check_reward_code(f"{name} = 1\n{HEAD}    return [{name}]", []))
    ]
    assert len(names) > 60 and passing == []


def test_checking_and_trying_never_run_the_function(problems, tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    code = f"{touch}\ndef reward(completions, file={touch}, **columns):\n    return [{touch}]"
    assert problems(use=["custom"], code=code) == []
    chosen = {"use": ["custom", "length", "regex"], "code": code, "length_weight": 2, "pattern": "7$"}
    tried = try_rewards(Recipe(method="grpo", rewards=chosen), "7" * 50, "")
    assert tried == [("custom", 1, None), ("length", 2, 0.25), ("regex", 1, 1)]
    assert not (tmp_path / "ran").exists()
