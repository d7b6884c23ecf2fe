"""Columns that the model will not see, and that may matter."""

import re
from collections.abc import Callable, Mapping

from .cells import is_good
from .column_finder import GOOD_OR_BAD, ColumnFinder, fold_name, list_columns
from .paths import path_root

TELLING_PARTS = "chat prompt context response text system tools history chosen rejected label extra"
OPTION_LIST = r"choices|options|candidates|alternatives|endings|answerchoices|answeroptions|选项"
ONE_OPTION = r"(option|choice|alternative|opt?|answer|ans|ending|sol|distractor|选项)([a-j]|\d)|[a-j]"
REJECTED = r"(reject|ignor|discard)e?d?"
MEDIA_COLUMN = r"(image|img|image|photo|video|audio)s?((path|url|file|name|filename)s?)?"
MEDIA_FILE = r"\.(jpe?g|png|gif|webp|mp4|mov|avi|webm|mkv|wav|mp3|flac|ogg)['\"\]}]*$"
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED_LETTER = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"


def is_prose(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(is_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (value.count(" ") >= 5 or len(re.findall(UNSPACED_LETTER, value)) >= 10)


def holds_mostly(find: ColumnFinder, column: str, test: Callable[[object], object]) -> bool:
    values = find.values(column)
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def template_choice(
    find: ColumnFinder, arguments: Mapping[str, object], columns: list[str]
) -> dict[str, dict[str, str]]:
    """The options that add these columns to the prompt, where a template can stand for it."""
    asked = [
        str(arguments[part]) for part in ("prompt", "second", "instruction", "context") if part in arguments
    ]
    opening = str(arguments.get("template") or " ".join(f"{{{column}}}" for column in asked))
    if not opening or "history" in arguments or any(map(find.holds_chats, asked + columns)):
        return {}
    added = " ".join(f"{column}: {{{column}}}" for column in columns)
    changes = {"prompt_template": f"{opening} {added}"}
    return {"Put it in the prompt" if len(columns) == 1 else "Put them in the prompt": changes}


def warn_of_unused(find: ColumnFinder, used: list[str], arguments: Mapping[str, object]) -> list[str]:
    """Warns of the columns without which training goes wrong, and returns them."""
    roots = [*used, *map(path_root, used)]
    spare = [column for column in find.columns if column not in roots and find.values(column)]
    single = [column for column in find.columns if re.fullmatch(ONE_OPTION, fold_name(column))]
    options = [
        c for c in spare if re.fullmatch(OPTION_LIST, fold_name(c)) or (c in single and len(single) > 1)
    ]
    if options:
        choice = template_choice(find, arguments, options)
        advice = (
            "data.prompt_template can put them in the prompt." if choice else "Write them into the prompt."
        )
        message = f"The model will not see the options to choose from, in {list_columns(options)}. {advice}"
        find.note("options_not_in_prompt", message, "prompt_template", "warning", choice)
    media = [
        column
        for column in spare
        if re.fullmatch(MEDIA_COLUMN, fold_name(column))
        or holds_mostly(find, column, lambda value: re.search(MEDIA_FILE, str(value)[-20:], re.I))
    ]
    if media:
        message = (
            f"The model will not see {list_columns(media)}: only text is trained. If the answers depend on "
            "images, video or audio, describe those in the prompt, or remove those rows."
        )
        find.note("media_not_used", message, level="warning")
    verdicts = [
        column for column in find.usual("label", "verdict") if column in spare and has_bad(find, column)
    ]
    if verdicts and "chosen" not in arguments and "label" not in arguments:
        fix = "train with the method kto" if verdicts[0] in find.usual("label") else "name it label for kto"
        message = (
            f"{verdicts[0]!r} seems to label some answers as bad, and they are used like the good ones. "
            f"Remove those rows, or {fix}."
        )
        find.note("bad_answers_trained", message, level="warning")
    return options + media + verdicts + warn_of_rejected(find, roots)


def warn_of_rejected(find: ColumnFinder, used: list[str]) -> list[str]:
    """Warns of the unused columns in which a reviewer turned rows down, and returns them."""
    words = {
        column: {str(cell).strip().lower()[:20] for cell in find.values(column)} for column in find.columns
    }
    found = [
        column
        for column, own in words.items()
        if column not in used and len(own) <= 5 and any(re.fullmatch(REJECTED, word) for word in own)
    ]
    if found:
        message = f"{list_columns(found)} seems to reject some rows, and they are used like the others."
        find.note(
            "bad_answers_trained", f"{message} Remove those rows, unless that is meant.", level="warning"
        )
    return found


def has_bad(find: ColumnFinder, column: str) -> bool:
    verdicts = [value for value in find.values(column) if re.fullmatch(GOOD_OR_BAD, str(value).strip(), re.I)]
    return find.holds_verdicts(column) and not all(map(is_good, verdicts))


def note_unused(find: ColumnFinder, function: str, used: list[str], arguments: Mapping[str, object]) -> None:
    telling = find.usual(*TELLING_PARTS.split())
    used = [*used, *map(path_root, used)]
    if function == "from_messages" and not find.usual("response"):
        used += find.usual("prompt")  # Many chat sets repeat the first message in such a column.
    if function in ("from_preference", "from_prompts") and not find.usual("response"):
        used += find.usual("chat", "prompt", "rejected")  # Sets of pairs repeat themselves likewise.
    unused = [
        column
        for column in find.columns
        if column not in used and find.values(column)
        if column in telling or function == "from_text" or holds_mostly(find, column, is_prose)
    ]
    if unused:
        advice = ""
        for changes in template_choice(find, arguments, unused[:1]).values():
            advice = f" data.prompt_template can put a column in the prompt: {changes['prompt_template']!r}."
        message = f"The model will not see {list_columns(unused)}.{advice}"
        find.note("unused_columns", message, "prompt_template" if advice else "source")
