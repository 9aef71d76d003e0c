"""Section parsing: which part of a report is the findings, the impression or the clinical context.

Other packages import from here, never from the modules below:

- `parse_sections` reads a report that follows MIMIC-CXR's conventions (mimic.py).
- `with_plain_headers`, then `sections_of`, read a hospital's report, whatever its headers (hospital.py).
- `target_of` and `target_with_addendum` join the sections that a model learns.
- `without_context` keeps what a prior report says of its images (prior.py).
"""

from recap.reports.sections.hospital import is_whole_report, sections_of, target_with_addendum, with_plain_headers
from recap.reports.sections.mimic import MAIN_SECTIONS, parse_sections, target_of
from recap.reports.sections.prior import without_context

__all__ = [
    "MAIN_SECTIONS",
    "is_whole_report",
    "parse_sections",
    "sections_of",
    "target_of",
    "target_with_addendum",
    "with_plain_headers",
    "without_context",
]
