"""A hospital report's sections, whatever its headers: in any case, within a line, or missing."""

import re
from collections.abc import Mapping

from recap.reports.labellers.lexicon import is_clinical
from recap.reports.sections.mimic import LAST_PARAGRAPH, MAIN_SECTIONS, PREAMBLE, parse_sections, target_of

_SPELLINGS = {
    "FINDINGS": "findings?",
    "REPORT": "report|description|interpretation|observations?|results?",  # The findings, if nothing else is.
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
    + r")[ \t*_=#-]{0,40}+(?::|(?(opens)(?:(?<=[ ]-[ ])|$)(?!\n(?:were|was|is|are|with|of|to|and|by)\b)|(?!)))",
    re.IGNORECASE | re.MULTILINE,
)
_MAIN_HEADER = re.compile(r"^[ ]*(?:FINDINGS|IMPRESSION):", re.MULTILINE)
_ADDENDUM = re.compile(r"^(?=ADDENDUM:)", re.MULTILINE)
_ANY_HEADER = re.compile(rf"\s*(?:{'|'.join(_SPELLINGS)}|RECOMMENDATIONS?|NOTIFICATION):", re.IGNORECASE)
_FINDINGS = re.compile(r"^(?=FINDINGS:)", re.MULTILINE)
_PRELUDE = re.compile(r"^FINDINGS:\s*\n((?:(?:COMPARISON|TECHNIQUE):.*\n)+)", re.MULTILINE)
_PARAGRAPH = re.compile(r"(?:.*\S.*\n?)+")


def with_plain_headers(report: str) -> str:
    """Each header in capitals, at the start of a line and before a colon."""
    headers = list(_HEADER.finditer(report))
    has_findings = any(header.lastgroup == "FINDINGS" for header in headers)
    pieces, done = [], 0
    for header in headers:
        if header.lastgroup != "REPORT" or not has_findings:
            name = "FINDINGS" if header.lastgroup == "REPORT" else header.lastgroup
            pieces += [report[done : header.start()], "" if header["opens"] is not None else "\n", f"{name}:"]
            done = header.end()
    return "".join([*pieces, report[done:]])


def is_whole_report(text: str) -> bool:
    return "\nFINDINGS:" in f"\n{text}"


def sections_of(report: str) -> dict[str, str]:
    """`report` has plain headers. Findings without one are the first paragraph that describes the chest."""
    original, *addenda = _ADDENDUM.split(report)
    if addenda and not is_whole_report(original) and (header := re.search("^FINDINGS:", addenda[-1], re.MULTILINE)):
        # The addendum was printed above the report.
        original, addenda[-1] = f"{original}\n{addenda[-1][header.start() :]}", addenda[-1][: header.start()]
    sections = _parse(original)
    if "findings" not in sections:
        unheaded = sections and sections.keys() <= {PREAMBLE, LAST_PARAGRAPH}
        sections = {"findings": " ".join(original.split())} if unheaded else _parse(_headed(original))
    if added := " ".join(_MAIN_HEADER.sub("", "\n".join(addenda).replace("ADDENDUM:", "")).split()):
        sections["addendum"] = added
    return sections


def target_with_addendum(sections: Mapping[str, str], names: tuple[str, ...]) -> str:
    """An addendum may state what the report missed, so it belongs to whichever section is learned."""
    return target_of(sections, (*names, "addendum")) if target_of(sections, names) else ""


def _parse(report: str) -> dict[str, str]:
    """A report of several examinations repeats its headers, and a template has its own within the findings."""
    sections: dict[str, str] = {}
    for part in _FINDINGS.split(_PRELUDE.sub(r"\1FINDINGS: ", report)):
        within = part.startswith("FINDINGS:")
        for name, text in parse_sections(part).items():
            within = within and (name == "findings" or not _ANY_HEADER.match(f"{name}:"))
            if within and name != "findings" and is_clinical(f"{name} {text}"):
                name, text = "findings", text if name == LAST_PARAGRAPH else f"{name.upper()}: {text}"
            if text != sections.get(name):
                sections[name] = f"{sections.get(name, '')} {text}".lstrip()
    if not sections.keys().isdisjoint(MAIN_SECTIONS) and (rest := sections.pop(LAST_PARAGRAPH, None)):
        sections[PREAMBLE] = f"{sections.get(PREAMBLE, '')} {rest}".lstrip()
    return sections


def _headed(report: str) -> str:
    end = header.start() if (header := _MAIN_HEADER.search(report)) else len(report)
    for paragraph in _PARAGRAPH.finditer(report, 0, end):
        if not _ANY_HEADER.match(paragraph[0]) and is_clinical(paragraph[0]):
            return f"{report[: paragraph.start()]}FINDINGS: {report[paragraph.start() :]}"
    return report
