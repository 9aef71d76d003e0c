"""Section headers: where they stand in a report, and which section each opens."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

MAIN_SECTIONS = ("findings", "impression")
COMBINED = "findings and impression"

_VIEW_WORDS = ("chest", "portable", "pa", "ap", "frontal", "lateral", "view", "views", "upright", "supine")
_VIEW = f"(?:{'|'.join(_VIEW_WORDS)}|cxr)"
_STUDY = r"(?:exam(?:ination)?|stud(?:y|ies)|film|radiograph|x[ -]?ray|xr|imaging|date)s?"
_AND = " ?(?:and|/|&|,) ?"
_IMPRESSION = "(?:impression|conclusion|opinion|summary|comment|assessment)s?"
_ADVICE = r"(?:recommendation(?:s|\(s\))?|advice|plan)"
_QUALIFIED = r"(?:(?:radiologic(?:al)?|radiology|radiographic|radiologist'?s?|imaging|final|overall|chest|x[ -]?ray) )?"
_SPELLINGS = {
    COMBINED: f"(?:findings?|report){_AND}{_IMPRESSION}|{_IMPRESSION}{_AND}findings?",
    "findings": f"(?:(?:additional|other|incidental|key|main) |{_QUALIFIED})findings?",
    "impression": f"{_QUALIFIED}{_IMPRESSION}(?:{_AND}(?:{_IMPRESSION}|{_ADVICE}))?|imp",
    "history": "(?:(?:relevant )?(?:clinical|patient|medical|past medical) )?(?:history|hx)(?:/indications?)?"
    "|clinical(?: (?:details?|info(?:rmation)?|data|notes?|question|statement|findings|summary|context))?"
    "|(?:clinical|admitting|provisional|referring) diagnosis|(?:signs and )?symptoms|request|question",
    "indication": f"(?:clinical )?indications?(?: for {_STUDY})?|reason(?: for (?:the )?(?:{_STUDY}"
    "|request|referral))?",
    "comparison": f"comparisons?(?: (?:{_VIEW}|{_STUDY}))*|(?:prior|previous) {_STUDY}|priors",
    "technique": "technique|projections?|views?|protocol",
    "examination": "(?:type of )?exam(?:ination)?(?: type| description)?|procedure|study",
    "recommendations": f"{_ADVICE}|follow[ -]?up",
    "notification": "notification|communication|wet read|critical results?",
    "signature": "(?:reporting )?radiologist|radiographer|technologist|(?:radiation )?dose|dap",
    "addendum": r"addendum(?: #?\d)?",
    # These open the findings only in a report that has no header of that name.
    "report": f"(?!final){_QUALIFIED}(?:report|description|observations?|results?)(?: text)?",
    "interpretation": "interpretation",
    "view": rf"(?=.*\b{_VIEW}\b)(?:\b(?:{_VIEW}|{_STUDY}|and|of|the|single|one|two|[12])\b[ ,/()&-]*)+",
}
_PATTERNS = {name: re.compile(spellings) for name, spellings in _SPELLINGS.items()}
_NEED_COLON = ("signature", "recommendations", "examination", "technique", "report")  # Else as likely plain words.
_OFTEN_MISSPELT = ("findings", "impression", "conclusion", "comparison", "indication", "examination", "technique")

_DECORATION = r"[ \t*_=#-]{0,40}+"
_WORDS = r"[A-Za-z][A-Za-z0-9 ()/,&#'-]{0,59}"
# Words before a colon, that open a line or follow a sentence. The bounded lengths keep the search linear.
_BEFORE_COLON = re.compile(
    rf"(?:^{_DECORATION}(?:\d[.)][ ])?|(?<=[.;?!])[ \t]{{0,40}}+[*_]{{0,2}})"
    rf"(?P<words>{_WORDS}+)[\t*_]{{0,4}}:[-*_]{{0,4}}",
    re.MULTILINE,
)
_BEFORE_DASH = re.compile(rf"^{_DECORATION}(?P<words>{_WORDS}?)[ ]+[-–—][ ]", re.MULTILINE)
_ALONE = re.compile(
    rf"^{_DECORATION}\[?(?P<words>{_WORDS}?)\]?{_DECORATION}$(?:\n[=-]{{3,}}$)?"
    r"(?!\n[ \t]*(?:were|was|is|are|with|of|to|and|by)\b)",
    re.MULTILINE,
)
# With a capital, these need no sentence before them.
_WITHIN_LINE = re.compile(
    r"(?<=[ \t])(?=[A-Z])(?P<words>(?i:(?:clinical )?(?:history|indication|details)|findings|impression|conclusion"
    r"|opinion|report|comparison|technique))[ ]?:"
)
_RUNS_ON = re.compile(
    r"\b(?:the|an?|th[ei]se?|following|prior|previous|earlier|recent|last|of|with|to|in|for)[ \t]*\n?[ \t]*\Z", re.I
)
_UNFINISHED_LINE = re.compile(r"[\w,][ \t]*\n[ \t]*\Z")
_MIMIC_HEADER = re.compile(r"^[ \t]*+(?P<words>[A-Z][A-Z ()/,-]{0,79}+):(?=\s|\Z)", re.MULTILINE)
_MIMIC_KEYWORDS = ("impression", "findings", "history", "comparison", "addendum")


class SectionHeader(NamedTuple):
    """A header's span in the report, and the section that it opens."""

    start: int
    end: int
    section: str


def find_headers(report: str) -> list[SectionHeader]:
    """Known headers in any case and layout. Any other heading, such as an organ's, is text of its section."""
    found = list(_named_headers(report))
    has_findings = any(header.section in ("findings", COMBINED) for header in found)
    headers: list[SectionHeader] = []
    for header in found:
        if header.section == "interpretation":
            header = header._replace(section="impression" if has_findings else "findings")
        elif header.section == "view" and headers and headers[-1].section in MAIN_SECTIONS:
            continue
        elif header.section in ("report", "view") and not has_findings:
            header = header._replace(section="findings")
        elif header.section == "view":
            header = header._replace(section="examination")
        headers.append(header)
    return headers


def find_mimic_headers(report: str) -> list[SectionHeader]:
    """MIMIC-CXR's convention: any capitals before a colon at the start of a line, and nothing else."""
    return [SectionHeader(*found.span(), _mimic_section(found["words"])) for found in _MIMIC_HEADER.finditer(report)]


def has_section_headers(report: str) -> bool:
    return bool(find_headers(report))


def is_whole_report(text: str) -> bool:
    """Whether it has findings of its own, unlike an addendum or one line of a report."""
    return any(header.section in ("findings", COMBINED) for header in find_headers(text))


def with_plain_headers(report: str) -> str:
    """Each header in capitals, at the start of a line and before a colon."""
    pieces, done = [], 0
    for start, end, section in find_headers(report):
        pieces += [report[done:start], "\n" if start and report[start - 1] != "\n" else "", f"{section.upper()}:"]
        done = end
    return "".join([*pieces, report[done:]])


def _named_headers(report: str) -> Iterator[SectionHeader]:
    matches = [
        found for pattern in (_BEFORE_COLON, _BEFORE_DASH, _ALONE, _WITHIN_LINE) for found in pattern.finditer(report)
    ]
    done, current, current_words = 0, "", ""
    for found in sorted(matches, key=re.Match.start):
        words = found["words"]
        section = _section_named(" ".join(words.lower().split()).rstrip(" -#"))
        if section is None or found.start() < done:
            continue
        if found.re in (_ALONE, _BEFORE_DASH) and (section == "view" or (section in _NEED_COLON and words.islower())):
            continue
        before = report[max(0, found.start() - 40) : found.start("words")]
        if found.re is _WITHIN_LINE and _RUNS_ON.search(before):
            continue
        # A wrapped line may start with "study:" or "findings:" in mid-sentence.
        if words.islower() and _UNFINISHED_LINE.search(before):
            unlike_header = current in MAIN_SECTIONS and not current_words.islower() and section != "impression"
            if unlike_header or found.re is _ALONE or _RUNS_ON.search(before):
                continue
        done, current, current_words = found.end(), section, words
        yield SectionHeader(found.start(), done, section)


@lru_cache(maxsize=4096)
def _section_named(words: str) -> str | None:
    if len(words) >= len("findngs") and (meant := get_close_matches(words, _OFTEN_MISSPELT, n=1, cutoff=0.88)):
        words = meant[0]
    return next((name for name, pattern in _PATTERNS.items() if pattern.fullmatch(words)), None)


@lru_cache(maxsize=4096)
def _mimic_section(header: str) -> str:
    words = " ".join(header.lower().split())
    if keyword := next((keyword for keyword in _MIMIC_KEYWORDS if keyword in words), None):
        return keyword
    if meant := get_close_matches(words, _OFTEN_MISSPELT, n=1, cutoff=0.85):
        return "impression" if meant[0] == "conclusion" else meant[0]
    if not set(_VIEW_WORDS).isdisjoint(re.findall("[a-z]+", words)):
        return "findings"
    section = _section_named(words)
    return section if section in ("indication", "examination", "recommendations") else words
