"""Values as people type them: `Auto`, `t4`, `2,048`, `24 GB`, and a Hub address with a branch in it."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from .problems import Problem, quote

BRANCH_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/(?:[^/?#]+/)??[^/?#]+/(?:tree|blob|resolve|commit)/"
    r"(refs/pr/\d+|[^/?#]+).*",
    re.I,
)
WITHOUT_REVISION = ("model.adapter", "model.tokenizer", "rewards.model_id")


def as_word(text: str, words: Iterable[str]) -> str:
    """The word that the text means, whatever its case and separators. Otherwise the text."""
    return next((word for word in words if _letters(word) == _letters(text)), text)


def _letters(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).lower()


def as_number(text: str, units: Iterable[str]) -> str:
    """Without its unit and the separators of thousands, and with a decimal point. Otherwise the text."""
    number = re.sub(rf"(?i)(?<=\d)\s*(?:{'|'.join(units)})\Z", "", text)
    if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", number):
        return re.sub("[, ]", "", number)
    return number.replace(",", ".") if re.fullmatch(r"\d+,\d+", number) else number


def branch_in(address: object) -> str:
    found = BRANCH_ADDRESS.fullmatch(str(address).strip())
    return unquote(found[1]) if found else "main"


def take_branches(values: Mapping[str, object]) -> tuple[dict[str, object], list[Problem]]:
    """The values, with the branch of a pasted model address as the revision."""
    problems = [
        Problem(
            "error",
            key,
            f"This address names {quote(branch)}, and only main can be read here.",
            code="branch_not_supported",
        )
        for key in WITHOUT_REVISION
        if (branch := branch_in(values.get(key))) != "main"
    ]
    branch, revision = branch_in(values.get("model.id")), str(values.get("model.revision") or "main").strip()
    if branch == "main":
        return dict(values), problems
    if revision not in ("main", branch):
        message = f"{quote(revision)} disagrees with the model's address, which names {quote(branch)}."
        return dict(values), [
            *problems,
            Problem("error", "model.revision", message, code="revision_conflict"),
        ]
    return {**values, "model.revision": branch}, problems
