"""Made-up rows, and recipes that use them."""

import json
import random
from pathlib import Path

from notebook_builder import Recipe

ROOT = Path(__file__).parents[2]
WORDS = ("red", "green", "blue")


def pairs(count):
    return [{"prompt": f"Colour {'of it ' * (n % 5)}{n}?", "response": WORDS[n % 3]} for n in range(count)]


def dolly_rows(count):
    return [
        {
            "instruction": f"Name colour {n}.",
            "context": "It is bright." * (n % 4),
            "response": f"Colour {n} is {WORDS[n % 3]}.",
            "category": "open_qa",
        }
        for n in range(count)
    ]


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts)]
    return {"messages": ([{"role": "system", "content": system}] if system else []) + turns}


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return str(path)


def recipe_of(*layers):
    """Later layers of dotted keys win."""
    return Recipe().override({key: value for layer in layers for key, value in layer.items()})


def preferences(count):
    """The chosen answer is always a colour, and the rejected one never."""
    return [
        {"prompt": row["prompt"], "chosen": row["response"], "rejected": f"No, {n % 4}."}
        for n, row in enumerate(pairs(count))
    ]


def labelled(count):
    sides = (("chosen", True), ("rejected", False))
    return [
        {"prompt": row["prompt"], "completion": row[sides[n % 2][0]], "label": sides[n % 2][1]}
        for n, row in enumerate(preferences(count))
    ]


def sums(count):
    return [{"prompt": f"What is {n} + 1?", "answer": str(n + 1)} for n in range(count)]


def sorted_things(count, seed=0):
    """One word of each prompt decides its label."""
    things = {
        "fruit": ("pear", "plum"),
        "tree": ("oak", "elm"),
        "bird": ("owl", "hen"),
        "tool": ("saw", "axe"),
    }
    chance, rows = random.Random(seed), []
    for n in range(count):
        label = list(things)[n % 4]
        opening = f"{chance.choice(['a', 'the', 'my'])} {chance.choice(['ripe', 'old', 'big', 'wet', 'new'])}"
        rows.append(
            {
                "prompt": f"{chance.randrange(1000)}: {opening} {chance.choice(things[label])}",
                "response": label,
            }
        )
    return rows


def things(count):
    """Texts with a colour, several tags and a price, each of which follows from the words."""
    chance, rows = random.Random(0), []
    for n in range(count):
        colour, size, form = map(chance.choice, (WORDS, ("small", "large"), ("box", "ball")))
        price = 200_000 + 30_000 * (size == "large") + 10_000 * WORDS.index(colour) + n
        tags = [colour, *["big"] * (size == "large"), *["round"] * (form == "ball")]
        text = f"{n} is a {'very ' * (n % 3)}{size} {colour} {form}"
        rows.append({"text": text, "colour": colour, "tags": tags, "price": price})
    return rows
