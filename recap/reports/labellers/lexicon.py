"""Mention extraction for the rule labeller: longest-match lookup of the phrases of lexicon.toml in a sentence."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from itertools import product
from typing import Any, Literal

from recap.core.studies.observations import Progression

Side = Literal["left", "right", "bilateral"]
Severity = Literal["mild", "moderate", "severe"]


@dataclass(frozen=True, slots=True)
class Term:
    """What a phrase means. Each field is a table of lexicon.toml, which explains its values."""

    finding: str | None = None
    also: str | None = None
    organ: str | None = None
    other: str | None = None
    cue: str | None = None
    grammar: str | None = None
    size: str | None = None
    side: Side | None = None
    severity: Severity | None = None
    change: Progression | None = None
    amount: str | None = None
    time: str | None = None
    names: bool = False  # Has a finding, an organ or an other.
    modifies: bool = False  # Has one of the fields from size to time.


NOTHING = Term()


@dataclass(slots=True)
class _Node:
    term: Term | None = None
    following: dict[str, "_Node"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Sense:
    """An entry of senses.toml."""

    near: frozenset[str]
    unless: frozenset[str]
    means: Term


_NAMING = frozenset({"finding", "organ", "other"})
_MODIFYING = frozenset({"size", "side", "severity", "change", "amount", "time"})
_WORD = re.compile(r"[a-z]+")
_ORGAN = re.compile(r"\b(?:lungs|pleurae?|pleural|ribs|soft tissues)\b", re.IGNORECASE)  # To the lexicon, mere places.
_GLUED_LENGTHS = range(9, 31)
_UNMISTAKABLE_LENGTH = 8


def expand(pattern: str) -> Iterator[str]:
    """`(left|) lung(s|)` stands for left lungs, left lung, lungs and lung."""
    choices = [part.split("|") for part in re.split(r"[()]", pattern)]
    return (" ".join("".join(parts).split()) for parts in product(*choices))


def _phrases(patterns: str) -> frozenset[str]:
    return frozenset(phrase for pattern in patterns.split(",") for phrase in expand(pattern) if phrase)


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


@cache
def _senses() -> dict[str, _Sense]:
    return {
        word: _Sense(_phrases(entry["near"]), _phrases(entry["unless"]), _terms()[entry["means"]])
        for entry in _read("senses.toml")["sense"]
        for word in _phrases(entry["words"])
    }


@cache
def _terms() -> dict[str, Term]:
    meanings: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, table in _read("lexicon.toml").items():
        for value, patterns in table.items():
            for phrase in _phrases(patterns):
                meanings[phrase][name] = Progression[value.upper()] if name == "change" else value
    return {
        phrase: Term(**meaning, names=not _NAMING.isdisjoint(meaning), modifies=not _MODIFYING.isdisjoint(meaning))
        for phrase, meaning in meanings.items()
    }


@cache
def _trie() -> dict[str, _Node]:
    root = _Node()
    for phrase, term in _terms().items():
        node = root
        for word in phrase.split():
            node = node.following.setdefault(word, _Node())
        node.term = term
    return root.following


@lru_cache(maxsize=1 << 14)
def _unglue(word: str) -> tuple[str, ...]:
    """The field's cleaners delete slashes, so "atelectasis/scarring" arrives as one word."""
    terms = _terms()
    for cut in range(4, len(word) - 3):
        first, second = terms.get(word[:cut], NOTHING), terms.get(word[cut:], NOTHING)
        # A short name may lie inside another word by chance, as "line" does in "baseline".
        first_is_sure = first.finding and (cut >= _UNMISTAKABLE_LENGTH or second is not NOTHING)
        second_is_sure = second.finding and (len(word) - cut >= _UNMISTAKABLE_LENGTH or first is not NOTHING)
        if first_is_sure or second_is_sure:
            return word[:cut], word[cut:]
    return (word,)


def find_terms(sentence: str) -> list[Term]:
    """The longest phrase wins. Unknown words and punctuation count for nothing."""
    trie, senses = _trie(), _senses()
    words: list[str] = []
    for word in _WORD.findall(sentence.lower()):
        if word not in trie and len(word) in _GLUED_LENGTHS:
            words += _unglue(word)
        else:
            words.append(word)
    words.append("")  # Ends every phrase.
    terms, context = [], set(words)
    start, count = 0, len(words) - 1
    while start < count:
        term, node, sense = NOTHING, trie.get(words[start]), senses.get(words[start])
        start = end = start + 1
        while node:
            if node.term:
                term, sense, start = node.term, sense if end == start else None, end
            node = node.following.get(words[end])
            end += 1
        if sense and not sense.near.isdisjoint(context) and sense.unless.isdisjoint(context):
            term = sense.means
        if term is not NOTHING:
            terms.append(term)
    return terms


def is_clinical(text: str) -> bool:
    """Whether the text names a finding, an organ or the like."""
    return bool(_ORGAN.search(text)) or any(term.names for term in find_terms(text))


@cache
def lexicon_words() -> frozenset[str]:
    """Every word of every phrase."""
    return frozenset(word for phrase in _terms() for word in phrase.split())
