"""Which of a source's other columns a corpus keeps: those that group patients, not those that tell them apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from recap.core.errors import unknown_name
from recap.core.tabular.cells import is_blank, name_key, parse_number
from recap.prepare.records import Record
from recap.reports.deidentification.identifiers import holds_names_or_ids

RARE = "other"

# Headers, by `name_key`.
_DESCRIPTIVE = re.compile(
    r"""(?:patient|pt)?s?(?:sex|gender|age(?:band|group|years)?|race|ethnicity|insurance(?:type)?|class|type)
    |(?:device|scanner|machine|station|manufacturers?(?:model)?|vendor|model|site|institution|hospital|facility|centre
       |center|department|ward|unit|protocol)(?:name|type|model|code)?
    |(?:study|exam)?(?:date|time|datetime|year)|view(?:position)?|projection|modality|studyid|mesh|problems""",
    re.VERBOSE,
)
_PERSONAL = re.compile(
    r"name|birth|^[dy]ob|dob$|born|death|address|street|city|town|zip|postc|postal|phone|mobile|^tel|fax|mail|contact"
    r"|kin$|guardian|mother|father|spouse|employer|passport|licen[cs]e|national|social|insurance|policy|account|initials"
    r"|geburt|naissance|nacimiento|adress|apellido|^(?:pre|cog)?nom(?:e|bre)?$|^plz$"
)
_PERSONAL_VALUE = re.compile(r"\d{5}|\d+[-/. ]\d+[-/. ]\d|\S@\S|\w\^\w")  # Ids, dates, phones, mail, DICOM's names.
_LARGEST_MEASURE = 1000  # Years of birth, postcodes and ids are larger.


def is_descriptive(header: str) -> bool:
    return _DESCRIPTIVE.fullmatch(name_key(header)) is not None


def is_personal(header: str) -> bool:
    return not is_descriptive(header) and (holds_names_or_ids(header) or bool(_PERSONAL.search(name_key(header))))


def drop_identifying_columns(records: Collection[Record], keep: Collection[str]) -> dict[str, int]:
    """Thin out each record's `extra`, except for the headers to `keep`. Returns notes, which name no value."""
    headers = list(dict.fromkeys(header for record in records for header in record.extra))
    for header in keep:
        if name_key(header) not in map(name_key, headers):
            raise unknown_name("--keep-column", header, headers)
    dropped, rare = [], {}
    for header in headers:
        if is_descriptive(header) or name_key(header) in map(name_key, keep):
            continue
        values = None if is_personal(header) else _rare_values(_patients_by_value(records, header))
        if values is None:
            dropped.append(header)
        elif values:
            rare[header] = values
    for record in records if dropped or rare else ():
        cells = ((header, cell) for header, cell in record.extra.items() if header not in dropped)
        record.extra = {header: RARE if cell in rare.get(header, ()) else cell for header, cell in cells}
    return {
        f"columns not kept, as they may identify people ({', '.join(dropped)}; see --keep-column)": len(dropped),
        f"values of a single patient, kept as {RARE!r} ({', '.join(rare)})": sum(map(len, rare.values())),
    }


def _patients_by_value(records: Collection[Record], header: str) -> dict[str, set[str]]:
    patients = defaultdict(set)
    for record in records:
        if not is_blank(cell := record.extra.get(header, "")):
            patients[cell].add(record.patient)
    return patients


def _rare_values(patients: Mapping[str, set[str]]) -> set[str] | None:
    """A header that says nothing leaves it to the values. None if they make the whole column unsafe."""
    telling = [cell for cell in patients if not _is_measure(cell)]
    rare = {cell for cell in telling if len(patients[cell]) == 1}
    groups = sum(map(len, patients.values())) > 2 * len(rare) or not rare
    return rare if groups and not any(_PERSONAL_VALUE.search(cell) for cell in telling if cell not in rare) else None


def _is_measure(cell: str) -> bool:
    return (number := parse_number(cell)) is not None and abs(number) < _LARGEST_MEASURE
