"""Whether the chosen rewards can score this data, and what they give a sample answer."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import lru_cache

from lora_kit.io.column_finder import list_columns
from lora_kit.train import rewards

from ..catalog.reward_models import RewardModelFacts
from ..data.records import Source, count_of, list_numbers
from ..plan.draft import Draft
from ..problems import LOCAL_FOLDER, error, notice, warning
from ..recipe import Fix, Problem, Recipe, RecipeError, RewardOptions
from ._reward_code import check_reward_code

ANSWER_REWARDS = ("exact_match", "final_number")  # They compare with the row's own answer.
CHARACTERS_PER_TOKEN = 4
MAX_CHECKED_ANSWERS = 2000
MAX_FIXES = 6


def check_rewards(plan: Draft) -> Iterator[Problem]:
    recipe, chosen = plan.recipe, plan.recipe.rewards
    yield from _check_weights(chosen)
    selection = plan.data.selection
    sources = [s for s in (selection.train, selection.evaluation) if s and s.shape == "prompts"]
    for source in sources:
        yield from _check_answers(chosen, source)
    if "regex" in chosen.use:
        yield from _check_pattern(chosen.pattern)
    if "length" in chosen.use:
        yield from _check_length(chosen.target_characters, recipe.generation.max_completion_length)
    if "model" in chosen.use:
        yield from _check_model(chosen, plan.reward_model)
    if "custom" in chosen.use:
        # The catalog may not list every column, so only rows that were seen can prove one missing.
        offered = [[name for name in source.rows[0] if name != "prompt"] for source in sources if source.rows]
        shared = [name for name in offered[0] if name in offered[-1]] if offered else None
        yield from check_reward_code(chosen.code, shared)


def _weight(chosen: RewardOptions, name: str) -> float:
    return getattr(chosen, f"{name}_weight")


def _without(chosen: RewardOptions, *names: str) -> tuple[Fix, ...]:
    rest = [name for name in chosen.use if name not in names]
    return (Fix(f"Use only {' and '.join(rest)}", {"rewards.use": rest}),) if rest else ()


def _check_weights(chosen: RewardOptions) -> Iterator[Problem]:
    if not chosen.use:
        message = "Choose at least one reward: the model learns from nothing else."
        yield error("no_rewards", "rewards.use", message)
    idle = [name for name in chosen.use if not _weight(chosen, name)]
    if idle and len(idle) == len(chosen.use):
        fix = Fix("Set the weights to 1", {f"rewards.{name}_weight": 1.0 for name in idle})
        message = "Every weight is 0, so all answers score the same and nothing is learned."
        yield error("all_weights_zero", f"rewards.{idle[0]}_weight", message, fix)
    elif idle:
        message = "With weight 0 it is reported, but teaches nothing."
        yield notice("weight_zero", f"rewards.{idle[0]}_weight", message)


def _check_answers(chosen: RewardOptions, source: Source) -> Iterator[Problem]:
    needing = [name for name in chosen.use if name in ANSWER_REWARDS]
    arguments = source.mapping[1] if source.mapping else {}
    if needing and "answer" not in arguments:
        spare = [column for column in source.columns if column != arguments.get("prompt")][:MAX_FIXES]
        fixes = [Fix(f"Take the answer from {name}", {"data.response_column": name}) for name in spare]
        message = (
            f"{' and '.join(needing)} must compare with each prompt's right answer, and {source.name} has none "
            f"among {list_columns(source.columns)}. Set data.response_column, or choose other rewards."
        )
        yield error("reward_needs_answers", "rewards.use", message, *fixes, *_without(chosen, *needing))
    elif needing and source.rows:
        checked, numberless, long = _survey_answers(source)
        if "final_number" in needing and numberless:
            swapped = list(dict.fromkeys("exact_match" if n == "final_number" else n for n in chosen.use))
            message = (
                f"{source.name}: of {count_of(checked, 'answer')} checked, {len(numberless):,} end on no single "
                f"number, so final_number always gives them 0: {list_numbers(numberless, source.unit)}."
            )
            most = 2 * len(numberless) > checked
            fixes = [Fix("Use exact match", {"rewards.use": swapped})] if most else []
            useless = len(numberless) == checked or (most and len(chosen.use) == 1)
            level = error if useless else warning
            yield level("answers_without_number", "rewards.use", message, *fixes, rows=numberless)
        if "exact_match" in needing and 2 * long > checked:
            message = (
                f"{source.name}: most answers have over 20 words, which the model will hardly ever write "
                "word for word, so exact_match will give it nothing to learn from."
            )
            yield warning(
                "answers_too_long_to_match", "rewards.use", message, *_without(chosen, "exact_match")
            )


@lru_cache(maxsize=4)
def _survey_answers(source: Source) -> tuple[int, list[int], int]:
    """How many were looked at, the rows whose answer has no number, and how many answers are long."""
    step = len(source.rows) // MAX_CHECKED_ANSWERS + 1
    answers = [rewards.judged_text(row["answer"]) for row in source.rows[::step]]
    numbered = zip(source.numbers[::step], answers, strict=True)
    numberless = [number for number, answer in numbered if not rewards.final_number(answer)]
    return len(answers), numberless, sum(len(answer.split()) > 20 for answer in answers)


def _check_pattern(pattern: str) -> Iterator[Problem]:
    if not pattern.strip():
        yield error("no_pattern", "rewards.pattern", r"Give a pattern, such as ^Answer: \d+$.")
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError, ValueError) as failure:
        yield error("bad_pattern", "rewards.pattern", f"This is not a regular expression: {failure}.")
        return
    if "<think>" in pattern or "</think>" in pattern:
        message = "Rewards judge what follows </think>, so a pattern never sees the thinking or its tags."
        yield warning("pattern_sees_no_thinking", "rewards.pattern", message)


def _check_length(target: int, completion_length: int) -> Iterator[Problem]:
    if target > (most := CHARACTERS_PER_TOKEN * completion_length):
        message = (
            f"Answers are cut at {completion_length:,} tokens, about {most:,} characters, so they cannot reach "
            f"{target:,}. The model would learn never to stop."
        )
        needed = -(-target // (CHARACTERS_PER_TOKEN - 1))
        fixes = [Fix(f"Aim at {most * 3 // 4:,}", {"rewards.target_characters": most * 3 // 4})]
        if needed <= 131_072:
            fixes.append(Fix(f"Allow {needed:,} tokens", {"generation.max_completion_length": needed}))
        yield warning("target_length_unreachable", "rewards.target_characters", message, *fixes)


def _check_model(chosen: RewardOptions, judge: RewardModelFacts | None) -> Iterator[Problem]:
    if not judge:
        message = "Name the model that judges answers: a Hub id or a folder."
        yield error("no_reward_model", "rewards.model_id", message, *_without(chosen, "model"))
        return
    yield from judge.problems
    label, key = chosen.model_label, "rewards.model_label"
    if len(judge.labels) == 1 and label:
        message = "This model gives one score, so no label is used."
        yield notice("no_effect", key, message, Fix("Clear it", {key: ""}))
    elif len(judge.labels) > 1 and label.casefold() not in [name.casefold() for name in judge.labels]:
        fault = f"It has no label {label!r:.60}." if label else "This classifier has several labels."
        fixes = tuple(Fix(f"Reward {name:.60}", {key: name}) for name in judge.labels[:MAX_FIXES])
        message = f"{fault} Name the one to reward: {list_columns(judge.labels)}."
        yield error("reward_label_needed", key, message, *fixes)
    if judge.is_folder and not judge.problems:
        yield notice("local_folder", "rewards.model_id", LOCAL_FOLDER)


def try_rewards(recipe: Recipe, completion: str, answer: str) -> list[tuple[str, float, float | None]]:
    """Each chosen reward with its weight and score, which is None where only the notebook runs it.

    A pattern can search for years, and only ending the process interrupts it. Raises RecipeError for a bad one.
    """
    chosen = recipe.rewards
    rules: dict[str, Callable[..., list[float]]] = {
        "exact_match": rewards.exact_match_reward,
        "final_number": rewards.final_number_reward,
        "valid_json": rewards.valid_json_reward,
        "length": rewards.length_reward(chosen.target_characters),
    }
    if "regex" in chosen.use:
        if errors := [problem for problem in _check_pattern(chosen.pattern) if problem.level == "error"]:
            raise RecipeError(errors)
        rules["regex"] = rewards.regex_reward(chosen.pattern)
    scores = {name: rules[name]([completion], answer=[answer])[0] for name in chosen.use if name in rules}
    return [(name, _weight(chosen, name), scores.get(name)) for name in chosen.use]
