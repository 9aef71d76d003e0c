"""Section parsing: which part of a report is the findings, the impression or the clinical context.

Every format of `prepare`, and every prior report given for drafting, goes through `parse_sections`.
"""

from recap.reports.sections.headers import (
    MAIN_SECTIONS,
    has_section_headers,
    is_whole_report,
    with_plain_headers,
)
from recap.reports.sections.parser import parse_sections, without_placeholders
from recap.reports.sections.targets import INDICATION_TOKENS, prior_text, target_of

__all__ = [
    "INDICATION_TOKENS",
    "MAIN_SECTIONS",
    "has_section_headers",
    "is_whole_report",
    "parse_sections",
    "prior_text",
    "target_of",
    "with_plain_headers",
    "without_placeholders",
]
