"""Language identification: whether a report is in English, the only language that the labellers read.

Detectors for prose guess at random on "No PTX.", so this one counts the words of radiology that language.toml lists.
"""

import re
import tomllib
import unicodedata
from collections import Counter
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.resources import files

from recap.reports.labellers.lexicon import lexicon_words

_WORD = re.compile(r"[^\W\d_]+")
_SIGNED_NAME = re.compile(r"\b(?:Dr|DR|Prof|Mr|Mrs|Ms)\b\.?(?: (?:(?:d[aeiu]|der|del|l[ae]|v[ao]n) )*[A-ZÀ-Þ]\w*){1,3}")
_REDACTION = re.compile(r"x+")
_FEWEST_UNKNOWN_TO_JUDGE = 4  # Fewer may be abbreviations, eponyms or slips of the keyboard.
_LONGEST_ABBREVIATION = 4
_MOST_UNKNOWN_PER_ENGLISH = 5
_LEAST_ENGLISH_PER_FOREIGN = 2


class _Origin(Enum):
    ENGLISH = auto()
    SHARED = auto()
    FOREIGN = auto()
    UNKNOWN = auto()


def is_english(text: str) -> bool:
    """False if the words of other languages, or words of no known one, outweigh the English. True of an empty text."""
    words = set(_WORD.findall(unicodedata.normalize("NFKC", _SIGNED_NAME.sub(" ", text)).lower()))
    counts = Counter(map(_origin, words))
    english, unknown = counts[_Origin.ENGLISH], counts[_Origin.UNKNOWN]
    if counts[_Origin.FOREIGN] * _LEAST_ENGLISH_PER_FOREIGN > english:
        return False
    # Finding names are international, so beside them one strange word may be a denial: "Pneumothorax wykluczona."
    if not english and any(len(word) > _LONGEST_ABBREVIATION and _origin(word) is _Origin.UNKNOWN for word in words):
        return False
    return unknown < _FEWEST_UNKNOWN_TO_JUDGE or unknown <= english * _MOST_UNKNOWN_PER_ENGLISH


@lru_cache(maxsize=1 << 16)
def _origin(word: str) -> _Origin:
    if len(word) > 1 and not word.isascii() and not word.startswith("μ"):
        return _Origin.FOREIGN
    if len(word) == 1 or _REDACTION.fullmatch(word):
        return _Origin.FOREIGN if unicodedata.category(word[0]) == "Lo" else _Origin.SHARED  # One ideogram is a word.
    listed, patterns = _evidence()
    return listed.get(word) or next((origin for origin, shape in patterns if shape.fullmatch(word)), _Origin.UNKNOWN)


@cache
def _evidence() -> tuple[dict[str, _Origin], list[tuple[_Origin, re.Pattern[str]]]]:
    tables = tomllib.loads(files(__package__).joinpath("language.toml").read_text("utf-8"))
    listed = dict.fromkeys(lexicon_words(), _Origin.ENGLISH)
    listed |= {word: _Origin[name.upper()] for name, words in tables["words"].items() for word in words.split()}
    return listed, [(_Origin[name.upper()], re.compile(shape, re.VERBOSE)) for name, shape in tables["shapes"].items()]
