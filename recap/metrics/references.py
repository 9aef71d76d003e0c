"""Whether a file's reference is the corpus's report. Systems publish theirs cleaned, cut and with unknown words."""

import re

from recap.metrics.protocols import CLEANERS, PROTOCOLS, UNKNOWN_MARK

_SHORTEST_CUT = min(protocol.max_words for protocol in PROTOCOLS.values() if protocol.max_words)
_SIGNS = re.compile(r"[\W_]+")


def is_same_report(reference: str, report: str) -> bool:
    """True if they differ only in case, spacing and punctuation, or as some protocol would make them."""
    if reference == report or _letters(reference) == _letters(report):
        return True
    given, may_be_cut = _words(reference), len(reference.split()) >= _SHORTEST_CUT
    for clean in CLEANERS.values():
        words = _words(clean(report))
        if (len(given) == len(words) or (may_be_cut and len(given) < len(words))) and all(
            ours == theirs or UNKNOWN_MARK.fullmatch(theirs) for ours, theirs in zip(words, given, strict=False)
        ):
            return True
    return False


def _letters(text: str) -> str:
    return _SIGNS.sub("", text).casefold()


def _words(text: str) -> list[str]:
    return [word for word in text.split() if word != "."]
