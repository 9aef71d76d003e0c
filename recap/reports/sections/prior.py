"""What a prior report says of its images. "Rule out pneumonia" in the history is no earlier pneumonia."""

import re

from recap.core.tabular.cells import with_plain_newlines
from recap.reports.sections.mimic import BLANK_LINE, MAIN_SECTIONS, parse_sections

_HEADING = re.compile(
    r"(^[ \t]*+[A-Za-z][A-Za-z ()/,-]{0,79}+:|^[ \t]*+(?i:findings|impression)[ \t]*+$"
    r"|\b(?:FINDINGS|IMPRESSION|CONCLUSION):)",
    re.MULTILINE,
)
_ONE_LINE = ("comparison", "examination", "technique")
_CONTEXT = (*_ONE_LINE, "history", "indication", "recommendations", "notification")


def without_context(report: str) -> str:
    """`parse_sections` alone would lose a repeated section, and the finding in a heading such as "EFFUSION:"."""
    lines = with_plain_newlines(report).strip()
    preamble, *parts = _HEADING.split(lines)
    sections = [(_name(heading), heading, text) for heading, text in zip(parts[::2], parts[1::2], strict=True)]
    names = [name for name, _, _ in sections]
    if not {*MAIN_SECTIONS, *_CONTEXT}.intersection(names):
        return report
    if "findings" in names:
        preamble, sections = "", sections[min(names.index(main) for main in MAIN_SECTIONS if main in names) :]
    kept, has_paragraphs = [preamble], BLANK_LINE.search(lines) is not None
    for name, heading, text in sections:
        if name not in _CONTEXT:
            kept.append(text if name in (*MAIN_SECTIONS, "addendum") else heading + text)
        elif has_paragraphs and name not in _ONE_LINE:  # Findings often follow without a heading of their own.
            kept += BLANK_LINE.split(text.lstrip(), maxsplit=1)[1:]
        else:
            kept += text.lstrip().split("\n", maxsplit=1)[1:]
    return " ".join(" ".join(kept).split()) or report


def _name(heading: str) -> str:
    words = heading.strip(" \t:")
    if words.lower().startswith("clinical "):
        return "history"
    name = next(iter(parse_sections(f"{words}: text")))
    return "" if name == "findings" and "find" not in words.lower() else name  # "CHEST TUBE:" stays in the text.
