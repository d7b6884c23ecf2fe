"""One spelling for transcripts that say the same, so that only what was misheard counts as an error."""

import re
import unicodedata

from transformers.models.whisper.english_normalizer import EnglishNumberNormalizer
from unicode_rbnf import RbnfEngine

MAX_SPELT_DIGITS = 9  # A longer run is a code, which is read digit by digit.
SPELLERS: dict[str, RbnfEngine] = {}  # By language. functools.cache cannot be sent to other processes.


def normalise_transcript(text: str, language: str) -> str:
    """Lower case, without punctuation, and with 7 and seven alike. Accents and symbols stay."""
    text = unicodedata.normalize("NFKC", text).lower().replace("'", "").replace("’", "")
    if language == "en":  # The digits are spelt again, or "heaven" would be six characters off "seven".
        return without_punctuation(digits_as_words(english_numbers_as_digits(text), language), keep=".%")
    return without_punctuation(digits_as_words(text, language))


def without_punctuation(text: str, keep: str = "") -> str:
    spaced = (" " if unicodedata.category(each)[0] == "P" and each not in keep else each for each in text)
    return " ".join("".join(spaced).split())


def english_numbers_as_digits(text: str) -> str:
    """Each digit becomes a word, since "four two", "4 2" and "42" may all stand for the same speech."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text)
    text = re.sub(r"\.(?!\d)|(?<!\d)\.", " ", text)  # Only decimal points stay.
    text = re.sub(r"(?<![\d.])0+(?=\d)", lambda zeros: "0 " * len(zeros[0]), text)  # Else they are dropped.
    text = EnglishNumberNormalizer()(without_punctuation(text, keep=".%"))
    text = re.sub(r"\bone(?=s?\b)", "1", text)  # The normaliser spells this one out.
    return re.sub(r"\d", r" \g<0> ", text)


def digits_as_words(text: str, language: str) -> str:
    """By the Unicode CLDR's rules, where it has them for the language."""
    language = {"tl": "fil"}.get(language, language)
    if language not in RbnfEngine.get_supported_languages():
        return text
    if language not in SPELLERS:
        SPELLERS[language] = RbnfEngine.for_language(language)

    def spell(digits: re.Match[str]) -> str:
        is_code = digits[0].startswith("0") or len(digits[0]) > MAX_SPELT_DIGITS
        numbers = map(int, digits[0] if is_code else [digits[0]])
        return " ".join(SPELLERS[language].format_number(number).text for number in numbers).lower()

    without_grouping = re.sub(r"(?<=\d)[.,](?=\d{3}(?!\d))", "", text)
    return re.sub(r"\d+", spell, without_grouping)
