"""Three ways to turn a raw report into lower-case tokens separated by spaces.

`mimic` and `iu` reproduce the field's, faults included ("4.5 cm" becomes "45 cm"), because published models and scores
depend on them. `clinical` keeps what a measurement or a level needs.
"""

import re
import unicodedata
from collections.abc import Callable

from recap.core.settings.schema import CleanerName

_DELETED = str.maketrans("", "", "!\"%&'()*+,./:;<=>?@[\\]^_{}")
_RUNS = re.compile(r"([_ .])\1+")


def _legacy_sentences(report: str) -> list[str]:
    report = report.replace("1. ", "")
    for number in "2345":
        report = report.replace(f". {number}. ", ". ")
    for number in "2345":
        report = report.replace(f" {number}. ", ". ")
    return [sentence.translate(_DELETED).strip() for sentence in report.strip().lower().split(". ")]


def clean_mimic(report: str) -> str:
    sentences = _legacy_sentences(_RUNS.sub(r"\1", report.replace("\n", " ")))
    return " ".join(f"{sentence} ." for sentence in sentences if sentence)


def clean_iu(report: str, *, keep_empty_sentences: bool = False) -> str:
    """R2Gen's own variant keeps empty sentences; RECAP's drops them."""
    for _ in range(3):
        report = report.replace("..", ".")
    return " ".join(f"{sentence} ." for sentence in _legacy_sentences(report) if sentence or keep_empty_sentences)


_SPELLINGS = str.maketrans({"×": " x ", "≤": "<=", "≥": ">=", "–": "-", "‐": "-", "—": " ", "’": "", "'": ""})
_LIST_NUMBER = re.compile(r"(?:^(?!\s*?\n)|(?<=[a-z)][.:])|(?<=\d\.(?=\s)))\s*\d{1,2}[.)](?=\s+[a-z])", re.MULTILINE)
_ABBREVIATION = re.compile(r"\b(?:dr|mrs?|vs|approx|[ap]\.m|e\.g|i\.e)\.(?=[^\w.]+\w)")
_BARE_DECIMAL = re.compile(r"(?<![\w.])\.(?=\d)")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(\d+),(\d{1,2})(?=\s*(?:x\s*\d|[cm]m\b))")
_WORD = r"(?:(?<!\d)\d+(?:[.:]\d+)+|[^\W_])+"  # Trying again at each digit of a run would be quadratic.
_TOKEN = re.compile(rf"{_WORD}(?:[-/]{_WORD})*|[<>]=?|[%.!?;]")


def clean_clinical(report: str) -> str:
    """Keeps decimals, comparison signs, percentages and vertebral levels. Cleaning twice changes nothing."""
    text = unicodedata.normalize("NFKC", report).lower().translate(_SPELLINGS)
    text = _ABBREVIATION.sub(lambda match: match[0].replace(".", ""), text)
    text = _LIST_NUMBER.sub(" . ", text)
    text = _DECIMAL_COMMA.sub(r"\1.\2", _BARE_DECIMAL.sub("0.", text))
    tokens: list[str] = []
    for token in [*_TOKEN.findall(text), "."]:
        if token not in {".", "!", "?", ";"}:
            tokens.append(token)
        elif tokens and tokens[-1] != ".":
            tokens.append(".")
    return " ".join(tokens)


CLEANERS: dict[CleanerName, Callable[[str], str]] = {"clinical": clean_clinical, "mimic": clean_mimic, "iu": clean_iu}
