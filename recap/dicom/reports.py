"""The text of a DICOM structured report."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from recap.core.errors import RecapError
from recap.dicom.files import code_of, open_dataset, text_of

# Headings and elements of PS3.16, CID 7001 and 7002: LOINC codes, DICOM's own, and meanings for a site's codes.
_SPELLINGS = {
    "findings": "59776-5 18782-3 121070 121071 finding findings",
    "impression": "19005-8 55110-1 55112-7 121072 121073 121076 121077 121111 impression impressions conclusion "
    "conclusions summary",
    "addendum": "55107-7 121078 addendum",
    "context": "11329-0 55115-0 18785-6 55752-0 55108-5 55111-9 55114-3 18834-2 18783-1 73568-8 73569-6 121060 121062 "
    "121064 121065 121066 121068 121069 121074 121075 121109 121110 history request indication indications comparison "
    "technique recommendation recommendations",
}
_SECTIONS = {spelling: section for section, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_UNDEFINED_LENGTH = 0xFFFFFFFF


def read_report_text(path: Path, *, headed: bool = False) -> str:
    """The findings, impression and addendum. Text under no known heading stands in for absent findings."""
    texts: dict[str, list[str]] = defaultdict(list)
    with open_dataset(path) as dataset:
        content = dataset.get_item("ContentSequence")
        # pydicom reads as much of a sequence as there is, without complaint.
        if isinstance(content, RawDataElement) and len(content.value or b"") < content.length < _UNDEFINED_LENGTH:
            raise EOFError
        for section, text in _texts(dataset, ""):
            texts[section].append(text)
    parts = {
        "FINDINGS": texts["findings"] or texts[""],
        "IMPRESSION": texts["impression"],
        "ADDENDUM": texts["addendum"],
    }
    report = "\n".join(line for name, own in parts.items() if own for line in ([f"{name}:", *own] if headed else own))
    if not report:
        raise RecapError(f"{path} is a structured report with no findings as text. Give the report as plain text.")
    return report


def _texts(parent: Dataset, section: str) -> Iterator[tuple[str, str]]:
    """An item belongs to the outermost section that is known. Observers and modifiers are not the report's text."""
    for item in parent.get("ContentSequence") or ():
        if text_of(item, "RelationshipType") in ("HAS OBS CONTEXT", "HAS ACQ CONTEXT", "HAS CONCEPT MOD"):
            continue
        code, meaning = code_of(item, "ConceptNameCodeSequence")
        own = section or _SECTIONS.get(code) or _SECTIONS.get(meaning.lower(), "")
        if text := text_of(item, "TextValue").strip():
            yield own, text
        yield from _texts(item, own)
