"""The PHI tags, and the allowlist of words that belong to reports and so are not taken for names."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

from recap.reports.labellers.lexicon import lexicon_words

# One tag for each category of PHI. They are Unicode noncharacters, reserved for a program's own use.
STAFF, PATIENT, DATE, NUMBER = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
TAGS = STAFF + PATIENT + DATE + NUMBER
TAG = re.compile(f"[{TAGS}]")

WORD = re.compile(r"[^\W\d_]+(?:['’-](?!s\b)[^\W\d_]+)*")
UNIT = r"[ ]?(?:[cm]m|m[lg]|cc|(?:milli|centi)[lm][a-z]+|fr|french|hu|kvp?|mas|degrees?|x[ ]?\d|%|/[a-zµ])(?![a-z]{2})"
# Letters that Unicode does not decompose.
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_TRANSLITERATED = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


@cache
def word_list(name: str) -> frozenset[str]:
    return frozenset(tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))[name].split())


@cache
def boilerplate_words() -> frozenset[str]:
    return word_list("roles") | word_list("boilerplate")


@cache
def clinical_words() -> frozenset[str]:
    """Those of the labeller's phrases, except the ones that any sentence has."""
    return frozenset(word for word in lexicon_words() if len(word) > 1) - boilerplate_words()


@lru_cache(maxsize=1 << 16)
def word_key(word: str) -> str:
    """A header's MULLER and OBRIEN are a report's Müller and O'Brien."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", word))).casefold().translate(_UNDECOMPOSED)


@lru_cache(maxsize=1 << 16)
def word_keys(word: str) -> frozenset[str]:
    """Of the word and its hyphenated parts, also as a header without accents has them: MUELLER, SOERENSEN."""
    parts = (word, *word.split("-"))
    return frozenset(word_key(each) for part in parts for each in (part, part.lower().translate(_TRANSLITERATED)))


@lru_cache(maxsize=1 << 16)
def is_allowlisted(word: str) -> bool:
    """Whether reports use the word, so that it is not taken for a name without other evidence."""
    lists = (clinical_words(), boilerplate_words(), word_list("ambiguous"), word_list("common"))
    return all(any(word_key(part) in words for words in lists) for part in word.split("-"))


def is_boilerplate(text: str) -> bool:
    """Whether the text says nothing but who, when and how."""
    return all(len(word) == 1 or word.lower() in boilerplate_words() for word in WORD.findall(text))
