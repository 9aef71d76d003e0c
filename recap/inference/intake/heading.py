"""Whose report a text says that it is, and of when."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from recap.core.tabular.cells import name_key
from recap.core.tabular.dates import parse_date
from recap.dicom.header import Header
from recap.dicom.patients import is_placeholder
from recap.reports.deidentification.names import name_words, tag_cued_names
from recap.reports.deidentification.words import PATIENT

# The readings of one date, in ISO 8601: 03/04/2024 has two.
Readings = frozenset[str]

_EXAM = r"(?:exam(?:ination)?|study|service|procedure|acquisition|imaging)"
_LABEL = re.compile(
    rf"""\b(?:
        (?P<born>(?:dob|d\.o\.b\.?|date[ ]of[ ]birth|birth[ ]?date|born)(?![a-z])[ ]*:?)
      | (?P<id>(?:mrn|(?:patient|pt|hospital|medical[ ]record)[ ]?(?:id|no|number)|medical[ ]record(?=[ ]?\#))\b
            [ .:\#]*|(?<![a-z][ ])id[ ]*:)
      | (?P<accession>acc(?:ession)?(?:[ ]?(?:number|no))?\b[ .:\#]*)
      | (?P<ignored>(?:(?:physician|doctor|radiologist|provider|clinician|hospital|facility|{_EXAM})(?:'s)?[ ]name
            |(?:date[ ])?(?:print|export|generat|retriev)[a-z]*(?:[ ](?:on|date))?)[ ]*:|printed\b)
      | (?P<other>(?:(?:report|order|sign|dictat|transcri|comparison|prior|admi|discharge|injury)[a-z]*[ ]date
            |date[ ]of[ ]report|date[ ][a-z]+ed|age|ward)[ ]*:)
      | (?P<name>(?:(?:patient|pt)(?:['’]s)?[ ]?name|patient|pt|name)[ ]*:)
      | (?P<sex>(?:sex|gender)[ ]*:)
      | (?P<exam>(?:{_EXAM}[ ]?date(?:/time)?|date(?:/time|[ ]of[ ]{_EXAM})?|dos|performed(?:[ ]on)?)[ ]*:)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DATE = re.compile(
    rf"""(?<![\w./-])(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|(?:19|20)\d{{6}}
      | \d\d?(?:st|nd|rd|th)?[ -]?{_MONTH}[ ,-]{{0,2}}\d\d(?:\d\d)?|{_MONTH}\.?[ ]\d\d?(?:st|nd|rd|th)?,?[ ]\d{{4}})
      (?:(?:,?[ ]|T)\d\d?:\d\d(?::\d\d)?(?:[ ]?[ap]m)?)?(?!\d)""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBER = re.compile(r"\s*([a-z-]{0,12}\d[\w-]*)", re.IGNORECASE)
_SEX = re.compile(r"\s*(m|f)(?:ale|emale)?\b", re.IGNORECASE)
_BODY = re.compile(r"\b(?:findings|impression|conclusion)\b", re.IGNORECASE)
_LINES_OF_AN_UNMARKED_HEADING = 3


@dataclass(frozen=True, kw_only=True, repr=False)
class Heading:
    """The patient and the examination, as a report's heading states them.

    Each field is empty if the report leaves it out. Ids are without case, punctuation or leading zeros.
    """

    names: tuple[frozenset[str], ...]  # The words of each.
    ids: frozenset[str]
    accessions: frozenset[str]
    born: Readings
    sex: str
    examined: Readings
    other_dates: tuple[Readings, ...]  # Above the findings.

    def difference(self, header: Header) -> str | None:
        """As `Patient.difference`, which decides once the heading is spelt as the header is."""
        patient, known = header.patient, header.identifiers
        own_ids, own_words = set(map(id_key, (patient.id, *known.ids))), name_words([patient.name])
        family_and_given = name_words(patient.name.partition("=")[0].split("^")[:2])
        other_names = [words for words in self.names if not (words <= own_words or family_and_given <= words)]
        # A year may have two digits.
        is_birthday = any(day[2:10] == patient.birth_date[2:] for day in self.born)
        stated = replace(
            patient,
            id="" if not (self.ids and patient.has_id) else patient.id if self.ids & own_ids else min(self.ids),
            name=" ".join(sorted(other_names[0])) if other_names else "",
            birth_date=patient.birth_date if is_birthday else min(self.born, default=""),
            sex=self.sex,
        )
        return stated.difference(patient)


def read_heading(report: str) -> Heading:
    lines = report.strip().splitlines()
    top = next((number for number, line in enumerate(lines) if _BODY.search(line)), _LINES_OF_AN_UNMARKED_HEADING)
    fields: dict[str | None, list[str]] = defaultdict(list)
    for number, line in enumerate(lines):
        labels = list(_LABEL.finditer(line))
        starts = [*(label.start() for label in labels), len(line)]
        values = [(label.lastgroup, line[label.end() : end]) for label, end in zip(labels, starts[1:], strict=True)]
        for kind, value in [(None, line[: starts[0]]), *values]:
            fields[kind].append(value)
            if number <= top and kind not in ("born", "id", "accession", "ignored", "exam"):
                fields["top"].append(_BODY.split(value, maxsplit=1)[0])
    announced = (name for value in fields["name"] for name in tag_cued_names(f"Patient:{value}")[1][PATIENT][:1])
    names = (name_words([name]) for name in announced if not is_placeholder(name))
    return Heading(
        names=tuple(words for words in names if len(words) > 1),  # "Patient: Outpatient" names nobody.
        ids=_numbers(fields["id"]),
        accessions=_numbers(fields["accession"]),
        born=next(iter(_dates(fields["born"])), frozenset()),
        sex=next((found[1].upper() for found in map(_SEX.match, fields["sex"]) if found), ""),
        examined=next(iter(_dates(fields["exam"])), frozenset()),
        other_dates=tuple(_dates(fields["top"])),
    )


def id_key(value: str) -> str:
    return name_key(value).lstrip("0")


def _numbers(values: list[str]) -> frozenset[str]:
    return frozenset(id_key(found[1]) for found in map(_NUMBER.match, values) if found) - {""}


def _dates(values: list[str]) -> list[Readings]:
    written = (date for value in values for date in _DATE.findall(value))
    readings = (frozenset(filter(None, (parse_date(date, "dmy"), parse_date(date, "mdy")))) for date in written)
    return list(filter(None, readings))
