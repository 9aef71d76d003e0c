"""A model's tokens as text for people. Benchmarks keep the tokens."""

import re

from recap.core.text.vocabulary import UNKNOWN

NOTICE = "For research only. This draft is unverified and must not be used for patient care."

_REDACTION = re.compile(r"x{3,}(?:-x{3,})*")
_CAPITALS = re.compile(r"\b(?:[ctl]\d{1,2}|pa|ap|ct|svc|ivc|picc|cabg|copd|chf|ij|ng|et|icd|aicd|mri)\b")


def readable(tokens: str) -> str:
    """Sentence case and normal punctuation, without unknown or redaction tokens."""
    sentences: list[list[str]] = [[]]
    for token in tokens.split():
        if token == ".":
            sentences.append([])
        elif token != UNKNOWN and (word := _REDACTION.sub("", token).strip("-/")):
            sentences[-1].append(word)
    texts = (_CAPITALS.sub(lambda match: match[0].upper(), " ".join(words)).replace(" %", "%") for words in sentences)
    return " ".join(f"{text[0].upper()}{text[1:]}." for text in texts if text)
