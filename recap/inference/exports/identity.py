"""Whose study a draft belongs to: a header's patient and study attributes, each valid or else empty."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from ftfy import fix_encoding
from pydicom import Dataset
from pydicom.charset import python_encoding
from pydicom.uid import RE_VALID_UID

from recap.core.images.dicom import dicom_damage_reported
from recap.dicom.files import text_of
from recap.inference.exports.wording import plain

_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d(([0-5]\d|60)(\.\d{1,6})?)?)?", re.ASCII)
_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}


def _text(limit: int) -> Callable[[str], str]:
    """Never shortened: the start of one identifier may be the whole of another."""
    return lambda value: value if len(value) <= limit and "\\" not in value else ""


def _name(value: str) -> str:
    groups = value.split("=")
    valid = len(groups) <= 3 and all(_text(64)(group) == group and group.count("^") < 5 for group in groups)
    return value if valid else ""


def _date(value: str) -> str:
    digits = re.sub(r"^(\d{4})[-./](\d\d)[-./](\d\d)$", r"\1\2\3", value)
    try:
        return digits if re.fullmatch(r"[12]\d{7}", digits) and date.fromisoformat(digits) else ""
    except ValueError:
        return ""


def _time(value: str) -> str:
    digits = value.replace(":", "")
    return digits if _TIME.fullmatch(digits) else ""


def _uid(value: str) -> str:
    return value if len(value) <= 64 and value.isascii() and RE_VALID_UID.match(value) else ""


PATIENT = {
    "PatientName": _name,
    "PatientID": _text(64),
    "IssuerOfPatientID": _text(64),
    "PatientBirthDate": _date,
    "PatientSex": lambda value: _SEXES.get(value.upper(), ""),
}
STUDY = {
    "StudyInstanceUID": _uid,
    "StudyDate": _date,
    "StudyTime": _time,
    "StudyID": _text(16),
    "AccessionNumber": _text(16),
    "ReferringPhysicianName": _name,
}
INSTANCE = dict.fromkeys(("SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"), _uid)


@dataclass(frozen=True)
class Identity:
    """The patient, study and instance attributes that an export copies from a DICOM header."""

    values: dict[str, str]  # Every keyword of PATIENT, STUDY and INSTANCE.
    invalid: tuple[str, ...]  # Those whose values could not be kept.

    @property
    def notes(self) -> tuple[str, ...]:
        note = f"Not copied from the image's header, where they are invalid: {', '.join(self.invalid)}."
        return (note,) if self.invalid else ()


def read_identity(header: Dataset | None) -> Identity:
    values, invalid = {}, []
    for keyword, clean in (PATIENT | STUDY | INSTANCE).items():
        found = "" if header is None else _read(header, keyword)
        values[keyword] = "" if header is not None and _is_garbled(found, header) else clean(plain(found))
        if found and not values[keyword]:
            invalid.append(keyword)
    return Identity(values, tuple(invalid))


def _read(header: Dataset, keyword: str) -> str:
    with dicom_damage_reported("The image"):  # pydicom parses on first use, and would print each odd value.
        return text_of(header, keyword).replace("\n", " ")


def _is_garbled(value: str, header: Dataset) -> bool:
    """Beyond ASCII, a value means something only in a character set that is declared, known, and the true one."""
    if value.isascii():
        return "\x1b" in value
    declared = _read(header, "SpecificCharacterSet").split("\\")
    known = any(name not in ("", "ISO_IR 6") for name in declared) and all(name in python_encoding for name in declared)
    return not known or bool(re.search("[\x1b\x80-\x9f\ufffd]", value)) or fix_encoding(value) != value
