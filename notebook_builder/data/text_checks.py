"""Control tokens in the rows' text, which would be trained as they stand."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from lora_kit.kinds.checks import texts_of, warn_of_rows

from ..recipe import Fix, Problem
from .cache import remembered
from .records import Source

# <s> and </s> are HTML too, so they count only at the ends.
CONTROL_TOKEN = re.compile(
    r"<[|｜][\w▁/]{1,30}[|｜]>|<\|turn>|<turn\|>|<(start|end)_of_turn>|<[be]os>|\[/?INST\]|<</?SYS>>"
    r"|\A<s>(?!.*</s>.)|</s>\s*\Z"
)
TURN_OPENING = re.compile(
    r"im_start|start_header_id|start_of_(turn|role)|\|turn>|INST\]|\W(user|start)\W", re.I
)


@remembered(4)
def _control_tokens(source: Source) -> dict[str, list[int]]:
    """The rows that hold each."""
    found: dict[str, list[int]] = {}
    for number, row in source.unusual_rows:
        texts = [text for text in texts_of(row) if "<" in text or "INST]" in text]
        for token in dict.fromkeys(
            match[0].strip() for text in texts for match in CONTROL_TOKEN.finditer(text)
        ):
            found.setdefault(token, []).append(number)
    return found


def check_control_tokens(
    source: Source, own_tokens: Collection[str] | None, chat_template: str
) -> Iterator[Problem]:
    """`own_tokens` are those of the model, or None when its tokenizer is not at hand."""
    found = _control_tokens(source)

    def warn(code: str, tokens: list[str], fault: str, advice: str, *fixes: Fix) -> Iterator[Problem]:
        rows = dict(sorted({number: token for token in reversed(tokens) for number in found[token]}.items()))
        for note in warn_of_rows(source, code, rows, fault, advice):
            yield replace(source.as_problem(note), fixes=fixes)

    # Mistral's first tokenizers spell these with ordinary tokens.
    foreign = [t for t in found if own_tokens is not None and t not in own_tokens and "INST]" not in t]
    advice = "This model reads it as plain text, and would learn to write it. Remove it from the data."
    yield from warn("foreign_control_token", foreign, "another model's control token", advice)
    if source.shape in ("text", "passages") or chat_template == "none":
        return
    if openings := [token for token in found if TURN_OPENING.search(token)]:
        advice = "The model's template would be put around them again. Give the bare messages"
        advice += "." if foreign else ", or set model.chat_template to none."
        fixes = [] if foreign else [Fix("Apply no template", {"model.chat_template": "none"})]
        yield from warn(
            "already_templated", openings, "the marks of a chat template already applied", advice, *fixes
        )
    else:
        advice = "The chat template adds its own, so remove it from the data."
        yield from warn(
            "control_token", [token for token in found if token not in foreign], "a control token", advice
        )
