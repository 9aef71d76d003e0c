"""A report's sections, by the conventions of MIMIC-CXR's reports and as people type them."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import lru_cache

from recap.core.tabular.cells import with_plain_newlines

MAIN_SECTIONS = ("findings", "impression")
PREAMBLE = "preamble"  # What stands before the first header.
LAST_PARAGRAPH = "last_paragraph"

_SPELLINGS = {
    "findings": ("findings", "finding"),
    "impression": (
        "impression",
        "impressions",
        "conclusion",
        "conclusions",
        "findings and impression",
        "findings/impression",
    ),
    "comparison": ("comparison", "comparisons", "comparison exam", "comparison film", "comparison study"),
    "history": ("history", "clinical history", "patient history"),
    "indication": ("indication", "indications", "clinical indication", "reason for exam", "reason for examination"),
    "examination": ("examination", "exam", "study", "type of examination"),
    "technique": ("technique",),
    "recommendations": ("recommendation", "recommendations", "recommendation(s)"),
    "notification": ("notification",),
    "addendum": ("addendum",),
}
_KNOWN = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in spellings}
_VIEW_WORDS = frozenset({"chest", "portable", "pa", "ap", "frontal", "lateral", "view", "views", "upright", "supine"})
# Parts of the body head paragraphs of the findings; cutting there would leave the findings empty.
_BODY_PART = re.compile(
    r"\b(?:lungs?|pleura|pleural|heart|cardiac|(?:cardio)?mediastin\w+|hila|bones?|osseous|tissues?|wall|abdomen"
    r"|lines|tubes|devices)\b"
)
# A header opens a line or, if in capitals, follows a sentence. Its bounded length keeps the search linear.
_HEADER = re.compile(
    r"(?:^[ \t]*+(?P<opening>[A-Za-z][A-Za-z ()/,-]{0,79}+)|(?<=[.\s]) ?(?P<inner>FINDINGS|IMPRESSION|CONCLUSION)):"
    r"|^[ \t]*+(?P<alone>FINDINGS|Findings|IMPRESSION|Impression)[ \t]*+$",
    re.MULTILINE,
)
BLANK_LINE = re.compile(r"\n[ \t]*+\n")


def parse_sections(report: str) -> dict[str, str]:
    """Each section that has text, by lower-case name, its wrapped lines joined. Of a repeated one, the last is kept.

    A report with neither findings nor an impression has a `last_paragraph`: whatever follows the first paragraph of its
    last section.
    """
    report = with_plain_newlines(report)
    texts: dict[str, str] = {}
    name, start = PREAMBLE, 0
    for header in _HEADER.finditer(report):
        if following := _section_name(header[header.lastgroup or 0], name):
            _keep(texts, name, report[start : header.start()])
            name, start = following, header.end()
    rest = report[start:]
    if name not in MAIN_SECTIONS and not any(main in texts for main in MAIN_SECTIONS):
        rest, *later = BLANK_LINE.split(rest.strip(), maxsplit=1)
        _keep(texts, LAST_PARAGRAPH, "".join(later))
    _keep(texts, name, rest)
    return texts


def target_of(sections: Mapping[str, str], names: tuple[str, ...]) -> str:
    """The text to learn: those of the named sections that the report has, in the order named."""
    return " ".join(text for name in names if (text := sections.get(name)))


def _keep(texts: dict[str, str], name: str, text: str) -> None:
    if words := text.split():
        texts[name] = " ".join(words)


@lru_cache(maxsize=4096)
def _section_name(header: str, current: str) -> str | None:
    """None for words before a colon that belong to the section `current`."""
    words = " ".join(header.lower().split())
    if words in _KNOWN:
        return _KNOWN[words]
    if not header.isupper() or (current in MAIN_SECTIONS and _BODY_PART.search(words)):
        return None
    if misspelt := get_close_matches(words, _KNOWN, n=1, cutoff=0.85):
        return _KNOWN[misspelt[0]]
    if words.endswith((" findings", " impression")):
        return words.rpartition(" ")[2]
    if _VIEW_WORDS.intersection(re.findall("[a-z]+", words)):
        return None if current in MAIN_SECTIONS else "findings"
    return words
