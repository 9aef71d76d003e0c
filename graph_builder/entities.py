"""The spatial entities E^S (Section 2.2). The temporal ones, E^T, are listed in recap/core/text/temporal.py."""

import re
from collections.abc import Iterable

from recap.core.text.temporal import TEMPORAL_WORDS

# Our own list, since the usual ones hold "top", "thick", "side" and "back", which are attributes here.
# Function words come first, then those with which reports introduce any finding.
_STOP_LIST = """
a about additionally after again against all along also although am among an and another any are as at be because been
before being between but by can cannot could did do does due during each either for from further had has have having he
her here his how however if in into is it its itself just may might must neither no nor not now of off on once only onto
or other otherwise our over per rather same she should since so some specifically still such than that the their them
then there these they this those through throughout to too until upon versus very via was we were what when where
whether which while who will with within without would yet
appear appearance appearing appears compared comparison demonstrate demonstrated demonstrates evidence evident exam
examination identified image interval longer noted observed patient present previous previously prior radiograph remain
remains represent representing represents seen show shows study suggest suggesting suggestive today view views visible
visualized
"""
STOP_WORDS = frozenset(_STOP_LIST.split())

_WORD = re.compile(r"[^\W\d_]{2,}(?:-[^\W\d_]+)*")
_REDACTION = re.compile(r"x{3,}")


def spatial_entities(words: Iterable[str]) -> frozenset[str]:
    """`words` without stop words, numbers, redactions, and temporal words in any inflection."""
    from nltk.stem import PorterStemmer

    stem = PorterStemmer().stem
    temporal_stems = {stem(word) for word in TEMPORAL_WORDS}
    return frozenset(
        word
        for word in words
        if _WORD.fullmatch(word)
        and word not in STOP_WORDS
        and not _REDACTION.search(word)
        and stem(word) not in temporal_stems
    )
