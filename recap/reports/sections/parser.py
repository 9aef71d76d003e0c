"""The section parser, for hospitals' reports and, by a setting, for MIMIC-CXR's as the field sections them."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

from recap.reports.labellers.lexicon import is_clinical
from recap.reports.markup import without_layout_codes
from recap.reports.sections.headers import COMBINED, MAIN_SECTIONS, SectionHeader, find_headers, find_mimic_headers

Conventions = Literal["hospital", "mimic"]
_Part = tuple[str, str]  # A section's name, and one stretch of its text.

PREAMBLE = "preamble"  # What stands before the first header.
LAST_PARAGRAPH = "last_paragraph"

_SHORT_SECTIONS = ("comparison", "examination", "technique")
_CONTEXT = (PREAMBLE, "history", "indication", *_SHORT_SECTIONS)
_BLANK_LINE = re.compile(r"\n[ \t]*+\n")
_END_OF_LINE = re.compile(r"(?<=[.?!])[ \t]*+\n")
_END_OF_SENTENCE = re.compile(r"(?<=[.?!])\s|\n")
_NEW_ITEM = re.compile(r"[-*•][ ]|\d{1,2}[.)][ ]|[A-Z][A-Za-z /,&]{2,40}:")
_ELSEWHERE = r"(?:the )?(?:above|below|impressions?|conclusions?|findings?|summary|opinion|comments?|report|addendum)"
_PLACEHOLDER = re.compile(
    rf"""|none|nil|nan?|n\ a|null|tbd|pending|same|ditto|not\ (?:applicable|available|provided|dictated|reported)
    |no\ report(?:\ available)?
    |(?:please\ )?(?:see|refer\ to|(?:same\ )?as(?:\ per|\ in|\ (?:described|detailed|noted|stated)(?:\ in)?)?|per)
      (?:\ {_ELSEWHERE.replace(" ", "[ ]")})+(?:\ section)?(?:\ above|\ below)?(?:\ for\ (?:details|findings))?""",
    re.VERBOSE,
)


def parse_sections(report: str, conventions: Conventions = "hospital") -> dict[str, str]:
    """Each section that has text, by lower-case name, its wrapped lines joined.

    `hospital` joins repeated sections, finds findings that have no header, and drops placeholders. `mimic` keeps the
    last of a repeated section, and gives a report with neither findings nor an impression a `last_paragraph`.
    """
    report = without_layout_codes(report)
    if conventions == "mimic":
        return _mimic_sections(_parts(report, find_mimic_headers(report)))
    return _hospital_sections(_parts(report, find_headers(report)))


def without_placeholders(sections: Mapping[str, str]) -> dict[str, str]:
    """ "None." and "See impression." are no findings, though a labeller would call them normal."""
    return {name: text for name, text in sections.items() if name not in MAIN_SECTIONS or not _is_placeholder(text)}


def _is_placeholder(text: str) -> bool:
    return len(text) < 100 and bool(_PLACEHOLDER.fullmatch(" ".join(re.findall(r"[^\W_]+", text.lower()))))


def _parts(report: str, headers: Sequence[SectionHeader]) -> list[_Part]:
    edges = [SectionHeader(0, 0, PREAMBLE), *headers, SectionHeader(len(report), len(report), "")]
    return [(header.section, report[header.end : after.start].strip()) for header, after in pairwise(edges)]


def _mimic_sections(parts: list[_Part]) -> dict[str, str]:
    if not any(text for name, text in parts if name in MAIN_SECTIONS):
        name, text = parts.pop()
        parts += zip((name, LAST_PARAGRAPH), _BLANK_LINE.split(text, maxsplit=1), strict=False)
    return {name: " ".join(text.split()) for name, text in parts if text}


def _hospital_sections(parts: list[_Part]) -> dict[str, str]:
    # Beside findings, "Report:" may head more of them, or a title.
    parts = [("findings" if name == "report" and is_clinical(text) else name, text) for name, text in parts]
    if {name for name, _ in parts} <= {PREAMBLE, "addendum"}:
        parts[0] = ("findings", parts[0][1])
    texts: dict[str, list[str]] = {}
    for name, text in _with_unheaded_findings(_with_addenda(parts)):
        for own in MAIN_SECTIONS if name == COMBINED else (name,):
            if text and not (own in MAIN_SECTIONS and _is_placeholder(text)):
                texts.setdefault(own, []).append(_unwrapped(text))
    return {name: _unwrapped("\n\n".join(dict.fromkeys(own))) for name, own in texts.items()}


def _with_addenda(parts: list[_Part]) -> list[_Part]:
    """An addendum may have findings and an impression of its own, unless it is printed above the report."""
    names = [name for name, _ in parts]
    if "addendum" not in names or {*MAIN_SECTIONS, COMBINED}.isdisjoint(names[: names.index("addendum")]):
        return parts
    first = names.index("addendum")
    return parts[:first] + [
        ("addendum" if name in (*MAIN_SECTIONS, COMBINED) else name, t) for name, t in parts[first:]
    ]


def _with_unheaded_findings(parts: list[_Part]) -> list[_Part]:
    """Findings often follow the history or the comparison with no header of their own."""
    stated = {name for name, text in parts if not _is_placeholder(text)}
    if stated & {"findings", COMBINED}:
        return parts
    # A history may run over several lines, so a line is taken only if the report would otherwise say nothing.
    expected = "impression" not in stated or ("findings", "") in parts
    for by_paragraph in (True, False) if expected else (True,):
        for index, (name, text) in enumerate(parts):
            if name not in _CONTEXT:
                continue
            boundary = _BLANK_LINE if by_paragraph else _END_OF_SENTENCE if name in _SHORT_SECTIONS else _END_OF_LINE
            starts = [0] * (name == PREAMBLE) + [found.end() for found in boundary.finditer(text)]
            for start, end in pairwise([*starts, len(text)]):
                if is_clinical(text[start:end]):
                    return [*parts[:index], (name, text[:start]), ("findings", text[start:]), *parts[index + 1 :]]
    return parts


def _unwrapped(text: str) -> str:
    """One line. A paragraph or an item that lacks its full stop gets one, or a negation would run on into the next."""
    lines = [" ".join(line.split()) for line in text.strip().split("\n")]
    is_list = not any(line.endswith(".") for line in lines[:-1]) and all(line[:1].isupper() for line in lines if line)
    is_list = is_list and not text.isupper()
    joined = []
    for line, following in pairwise(lines):
        ends = not following or is_list or _NEW_ITEM.match(following)
        joined.append(f"{line}." if ends and line[-1:].isalnum() else line)
    return " ".join(filter(None, [*joined, lines[-1]]))
