"""Removes the initials that author and typist leave at the foot of a report, as in "JS/mk"."""

import re

from recap.reports.deidentification.words import is_allowlisted

_REFERENCE = re.compile(
    r"""(?:^|(?<=\.)[ ])[ \t]*+[(\[]?(?:
        (?i:typist|typed|transcriptionist|transcriber|secretary|initials|ref|trans|dict)(?i:[ ]by|[ ]initials)?[:.][ ]?
            [A-Za-z]{2,3}(?:[/:][A-Za-z]{2,3}){0,2}
      | (?P<bare>(?:[A-Z]{2,4}[ ]?[/:])(?:[ ]?[A-Za-z]{2,3}/)?(?:(?<=/)[ ])?[A-Za-z]{2,3} | (?:[a-z]{2,3})?/[a-z]{2,3})
    )[)\]]?\.?[ \t]*+$""",
    re.MULTILINE | re.VERBOSE,
)
_SHORTHAND = frozenset(
    {"pa", "ap", "lat", "ng", "ngt", "og", "et", "ett", "ptx", "nil", "no", "neg", "nad", "wnl", "yes"}
)


def without_initials(text: str) -> str:
    return _REFERENCE.sub(lambda found: found[0] if _is_shorthand(found["bare"] or "") else "", text)


def _is_shorthand(letters: str) -> bool:
    """ "PA/LAT" and "PTX:nil" look the same."""
    words = re.findall("[a-z]+", letters.lower())
    return bool(words) and all(word in _SHORTHAND or is_allowlisted(word) for word in words)
