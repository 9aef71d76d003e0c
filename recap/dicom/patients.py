"""Whom a header names, and whether two headers can name the same person."""

import re
from dataclasses import dataclass
from functools import lru_cache

from pydicom import Dataset

from recap.core.tabular.cells import name_key
from recap.dicom.files import text_of
from recap.dicom.times import parse_day

# What anonymisers write for everyone. With a number of its own, as in ANON0042, it is a pseudonym.
_PLACEHOLDER = re.compile(
    r"(?:anon|anonym|anonymous|anonymi[sz]ed?|deidentified|unknown|removed|redacted|none|null|na|no|not|available"
    r"|patient|name|id|dummy|default|test|x|0)*|9{4,}"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Patient:
    """Whom a header names. Each field is blank if the header leaves it out."""

    id: str = ""
    issuer: str = ""
    name: str = ""  # FAMILY^GIVEN
    birth_date: str = ""  # ISO 8601.
    sex: str = ""  # M or F.

    def __repr__(self) -> str:
        return "Patient(...)"  # Keeps the name out of logs and tracebacks.

    @property
    def has_id(self) -> bool:
        return not is_placeholder(self.id)

    def difference(self, other: "Patient", *, same_day: bool = False) -> str | None:
        """The attribute that shows `other` to be someone else. None is no proof that both are one person."""
        if _differ(self.id, other.id) and (self.has_id or other.has_id):
            return "PatientID"
        if _differ(self.issuer, other.issuer):
            return "IssuerOfPatientID"
        if _differ(self.birth_date, other.birth_date):
            return "PatientBirthDate"
        changes = [
            attribute
            for attribute, differs in (
                ("PatientName", _differ(_name_key(self.name), _name_key(other.name))),
                ("PatientSex", _differ(self.sex, other.sex)),
            )
            if differs
        ]
        # One id and one birthday outweigh a marriage or a correction, but an anonymiser may give both to everyone.
        backed = not same_day and self.has_id and other.has_id and self.birth_date and other.birth_date
        renamed = "PatientName" in changes and _name_parts(self.name).isdisjoint(_name_parts(other.name))
        return None if backed and len(changes) < 2 and not renamed else next(iter(changes), None)


def patient_of(dataset: Dataset) -> Patient:
    name, sex = text_of(dataset, "PatientName"), text_of(dataset, "PatientSex").upper()
    return Patient(
        id=text_of(dataset, "PatientID"),
        issuer=text_of(dataset, "IssuerOfPatientID"),
        name="" if is_placeholder(name) else name,
        birth_date=parse_day(text_of(dataset, "PatientBirthDate")),
        sex=sex if sex in ("M", "F") else "",
    )


@lru_cache(maxsize=1024)
def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.fullmatch(name_key(value[:64])) is not None


def _name_key(name: str) -> str:
    """Systems differ in case, in middle names and titles, and in further scripts after `=`."""
    return name_key("".join(name.partition("=")[0].split("^")[:2]))


def _name_parts(name: str) -> set[str]:
    return set(map(name_key, re.split(r"[\^\s,=]", name))) - {""}


def _differ(first: str, second: str) -> bool:
    return bool(first and second and first != second)
