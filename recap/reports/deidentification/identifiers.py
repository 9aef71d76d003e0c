"""The PHI that is known beforehand: the names and ids in a DICOM header or a table's row."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from recap.core.tabular.cells import name_key

# Of a table's columns, by `name_key`.
_PATIENT_COLUMN = re.compile(
    r"(?:patient|pat|pt)?s?(?:full|first|last|family|given|middle|sur|fore|maiden)?name|patient"
)
_STAFF_COLUMN = re.compile(
    r".*(?:physician|radiologist|doctor|clinician|provider|operator|technologist|radiographer|resident|attending"
    r"|referrer|reader|author|consultant|signer|(?:ed|read)by|ing(?:rad|md|dr|gp))s?(?:full|first|last|sur)?(?:name)?"
)
_ID_COLUMN = re.compile(r"mrn|ssn|accession.*|.*(?:patient|record|hospital|nhs)(?:ids?|no|number)")
_COLUMNS = (_PATIENT_COLUMN, _STAFF_COLUMN, _ID_COLUMN)


def holds_names_or_ids(header: str) -> bool:
    return any(pattern.fullmatch(name_key(header)) for pattern in _COLUMNS)


@dataclass(frozen=True, slots=True)
class Identifiers:
    """What a header or a table's row says of a study. A name may be written in any order."""

    patient_names: tuple[str, ...] = ()
    staff_names: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "Identifiers(...)"  # Keeps the names out of logs and tracebacks.

    def __or__(self, other: "Identifiers") -> "Identifiers":
        return Identifiers(
            _distinct(*self.patient_names, *other.patient_names),
            _distinct(*self.staff_names, *other.staff_names),
            _distinct(*self.ids, *other.ids),
        )


_NO_IDENTIFIERS = Identifiers()


class IdentifyingColumns:
    """The columns of a table whose headers show that they hold names or ids."""

    def __init__(self, headers: Iterable[str]) -> None:
        keys = list(map(name_key, headers))
        self._positions = [[index for index, key in enumerate(keys) if pattern.fullmatch(key)] for pattern in _COLUMNS]

    def read(self, cells: list[str]) -> Identifiers:
        if not any(self._positions):
            return _NO_IDENTIFIERS
        # "patient_12" in a column `patient` is an id.
        patients, staff, ids = ([cells[index] for index in positions] for positions in self._positions)
        coded = [cell for cell in patients if re.search(r"\d", cell)]
        return Identifiers(
            _distinct(*(c for c in patients if c not in coded)), _distinct(*staff), _distinct(*ids, *coded)
        )


def _distinct(*values: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, values)))
