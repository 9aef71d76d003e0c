"""A hospital report's sections, whatever its headers: in any case, within a line, or missing."""

import re
from collections.abc import Mapping

from recap.core.readers.options import target_of
from recap.core.readers.personal.words import is_clinical
from recap.core.text.sections import LAST_PARAGRAPH, PREAMBLE, parse_sections

_SPELLINGS = {
    "FINDINGS": "findings?|report|description|interpretation|observations?|results?",
    "IMPRESSION": "findings? ?(?:and|/|&) ?impressions?|impressions?|conclusions?|opinion|summary",
    "HISTORY": "(?:clinical |patient )?history|clinical (?:details|information|data|notes?|question)",
    "INDICATION": "(?:clinical )?indications?|reason for (?:exam|examination|study)",
    "COMPARISON": "comparisons?",
    "TECHNIQUE": "technique",
    "EXAMINATION": "exam|examination|procedure",
    "ADDENDUM": r"addendum(?: #?\d)?",
}
# A header opens a line or follows a sentence. Alone on its line it needs no colon, unless a sentence goes on below.
_HEADER = re.compile(
    r"(?:(?P<opens>^)[ \t*_=#-]{0,40}+|(?<=[.;?!)])[ \t]{1,40}+|[ ](?=(?-i:Findings|Impression|Conclusion):))(?:"
    + "|".join(f"(?P<{name}>{spellings})" for name, spellings in _SPELLINGS.items())
    + r")[ \t*_=#-]{0,40}+(?::|(?(opens)$(?!\n(?:were|was|is|are|with|of|to|and|by)\b)|(?!)))",
    re.IGNORECASE | re.MULTILINE,
)
_MAIN_HEADER = re.compile(r"^(?:FINDINGS|IMPRESSION):", re.MULTILINE)
_ADDENDUM = re.compile(r"^(?=ADDENDUM:)", re.MULTILINE)
_ANY_HEADER = re.compile(rf"\s*(?:{'|'.join(_SPELLINGS)}|RECOMMENDATIONS?|NOTIFICATION):", re.IGNORECASE)
_PARAGRAPH = re.compile(r"(?:.*\S.*\n?)+")


def with_plain_headers(report: str) -> str:
    """Each header in capitals, at the start of a line and before a colon."""

    def plain(header: re.Match[str]) -> str:
        return ("" if header["opens"] is not None else "\n") + f"{header.lastgroup}:"

    return _HEADER.sub(plain, report)


def is_whole_report(text: str) -> bool:
    return "\nFINDINGS:" in f"\n{text}"


def sections_of(report: str) -> dict[str, str]:
    """`report` has plain headers. Findings without one are the first paragraph that describes the chest."""
    original, *addenda = _ADDENDUM.split(report)
    if addenda and not is_whole_report(original) and (header := re.search("^FINDINGS:", addenda[-1], re.MULTILINE)):
        # The addendum was printed above the report.
        original, addenda[-1] = f"{original}\n{addenda[-1][header.start() :]}", addenda[-1][: header.start()]
    sections = parse_sections(original)
    if "findings" not in sections:
        unheaded = sections and sections.keys() <= {PREAMBLE, LAST_PARAGRAPH}
        sections = {"findings": " ".join(original.split())} if unheaded else parse_sections(_headed(original))
    if added := " ".join(_MAIN_HEADER.sub("", "\n".join(addenda).replace("ADDENDUM:", "")).split()):
        sections["addendum"] = added
    return sections


def target_with_addendum(sections: Mapping[str, str], names: tuple[str, ...]) -> str:
    """An addendum may state what the report missed, so it belongs to whichever section is learned."""
    return target_of(sections, (*names, "addendum")) if target_of(sections, names) else ""


def _headed(report: str) -> str:
    end = header.start() if (header := _MAIN_HEADER.search(report)) else len(report)
    for paragraph in _PARAGRAPH.finditer(report, 0, end):
        if not _ANY_HEADER.match(paragraph[0]) and is_clinical(paragraph[0]):
            return f"{report[: paragraph.start()]}FINDINGS: {report[paragraph.start() :]}"
    return report
