"""Which words belong to reports, and which could only be a name."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

from recap.reports.labellers.lexicon import find_terms, lexicon_words

# While a report is scrubbed, these stand for what was found. Unicode reserves them for a program's own use.
STAFF, PATIENT, DATE, NUMBER = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
MARKS = STAFF + PATIENT + DATE + NUMBER
MARK = re.compile(f"[{MARKS}]")

WORD = re.compile(r"[^\W\d_]+(?:['’-](?!s\b)[^\W\d_]+)*")
UNIT = r"[ ]?(?:[cm]m|m[lg]|cc|(?:milli|centi)[lm][a-z]+|fr|french|hu|kvp?|mas|degrees?|x[ ]?\d|%|/[a-zµ])(?![a-z]{2})"
_STRUCK = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"}
)  # Unicode keeps these whole.
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_ORGAN = re.compile(r"\b(?:lungs|pleurae?|pleural|ribs|soft tissues)\b", re.IGNORECASE)  # To the labeller, mere places.


@cache
def word_list(name: str) -> frozenset[str]:
    return frozenset(tomllib.loads(files(__package__).joinpath("words.toml").read_text("utf-8"))[name].split())


@cache
def formal_words() -> frozenset[str]:
    return word_list("roles") | word_list("formalities")


@cache
def clinical_words() -> frozenset[str]:
    """Those of the labeller's phrases, except the ones that any sentence has."""
    return frozenset(word for word in lexicon_words() if len(word) > 1) - formal_words()


@lru_cache(maxsize=1 << 16)
def word_key(word: str) -> str:
    """A header's MULLER and OBRIEN are a report's Müller and O'Brien."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", word))).casefold().translate(_STRUCK)


@lru_cache(maxsize=1 << 16)
def word_keys(word: str) -> frozenset[str]:
    """Of the word and its hyphenated parts, also as a header without accents has them: MUELLER, SOERENSEN."""
    parts = (word, *word.split("-"))
    return frozenset(word_key(each) for part in parts for each in (part, part.lower().translate(_SPELT_OUT)))


@lru_cache(maxsize=1 << 16)
def is_ordinary(word: str) -> bool:
    lists = (clinical_words(), formal_words(), word_list("namesakes"), word_list("common"))
    return all(any(word_key(part) in words for words in lists) for part in word.split("-"))


def is_formal(text: str) -> bool:
    """Whether the text says nothing but who, when and how."""
    return all(len(word) == 1 or word.lower() in formal_words() for word in WORD.findall(text))


def is_clinical(text: str) -> bool:
    """Whether it names a finding, an organ or the like."""
    return bool(_ORGAN.search(text)) or any(term.names for term in find_terms(text))
