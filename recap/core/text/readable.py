"""A model's tokens as text for people. Benchmarks keep the tokens."""

import re

from recap.core.text.vocabulary import UNKNOWN

NOTICE = "For research only. This draft is unverified and must not be used for patient care."

_REDACTION = re.compile(r"x{3,}(?:-x{3,})*")
_CAPITALS = re.compile(r"\b(?:[ctl]\d{1,2}|pa|ap|ct|svc|ivc|picc|cabg|copd|chf|ij|ng|et|icd|aicd|mri)\b")


def is_placeholder(token: str) -> bool:
    """The unknown token, or one that holds a redaction."""
    return token == UNKNOWN or _REDACTION.search(token) is not None


def readable_words(tokens: str) -> list[tuple[int, str]]:
    """Each word of the readable text, with the position of the token that it came from."""
    words: list[tuple[int, str]] = []
    in_sentence = False
    for position, token in enumerate([*tokens.split(), "."]):
        word = "" if token == UNKNOWN else _REDACTION.sub("", token).strip("-/")
        if in_sentence and word in (".", "%"):
            words[-1] = (words[-1][0], words[-1][1] + word)
            in_sentence = word != "."
        elif word and word != ".":
            word = _CAPITALS.sub(lambda match: match[0].upper(), word)
            words.append((position, word if in_sentence else word[0].upper() + word[1:]))
            in_sentence = True
    return words


def readable(tokens: str) -> str:
    """Sentence case and normal punctuation, without unknown or redaction tokens."""
    return " ".join(word for _, word in readable_words(tokens))
