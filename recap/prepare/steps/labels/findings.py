"""Findings as label tables name them, CheXpert's 14 and any other."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.studies.observations import (
    FINDINGS,
    NEGATIVE,
    NO_FINDING,
    POSITIVE,
    SUPPORT_DEVICES,
    UNCERTAIN,
    Labels,
)
from recap.core.tabular.cells import is_blank, name_key, parse_number
from recap.prepare.steps.columns import is_descriptive, is_personal

_NAMES = {name_key(finding): finding for finding in FINDINGS} | {
    "airspaceopacity": "Lung Opacity",
    "effusion": "Pleural Effusion",
    "infiltrate": "Infiltration",
    "oedema": "Edema",
}
# Headers, by `name_key`, of columns that hold ones and zeros and yet describe no picture.
_NO_LABELS = re.compile(
    r"""(?:is|has|in)?(?:(?:fe)?male|smok(?:er|ing)|icu|[a-z]*patient|deceased|died|surviv(?:al|ed)|pregnant|portable
       |frontal|lateral|frontallateral|ap|pa|appa|train|val|valid|test|split|fold|order|visit|followup|day|offset|version)
    |(?:study|subject|dicom|image|exam|report|row|u|site|device)?id|index|row|unnamed\d*|weight|count""",
    re.VERBOSE,
)
_LABEL = re.compile(r"([+-]?[01])(?:[.,]0*)?(?:e[+-]?0+)?")
_LABELS = {1: POSITIVE, 0: NEGATIVE, -1: UNCERTAIN}


def finding_named(name: str) -> str:
    """Our name for a data set's, so that corpora agree: `Effusion` is Pleural Effusion, `rib_lesion` Rib Lesion."""
    words = name.replace("_", " ").split()
    return _NAMES.get(name_key(name)) or " ".join(word[0].upper() + word[1:] for word in words)


def find_label_columns(path: Path, columns: Mapping[str, Sequence[str]]) -> tuple[dict[str, str], dict[str, int]]:
    """Each finding's header, and notes. It is one of CheXpert's 14, or has mostly labels and no other number.

    A stray word in such a column is a fault of its row. Another number shows a count or a grade.
    """
    headers: dict[str, str] = {}
    notes = {}
    for header, cells in columns.items():
        finding = finding_named(header)
        if finding not in FINDINGS:
            if _NO_LABELS.fullmatch(name_key(header)) or is_descriptive(header) or is_personal(header):
                continue
            filled = Counter(filterfalse(is_blank, cells))
            others = {cell: count for cell, count in filled.items() if not _is_label(cell)}
            if 2 * sum(others.values()) >= filled.total():
                continue
            if numbers := sum(count for cell, count in others.items() if parse_number(cell) is not None):
                notes[f"numbers other than 1, 0 and -1 that make {header!r} of {path.name} no label"] = numbers
                continue
        if headers.setdefault(finding, header) != header:
            raise RecapError(f"{path} labels {finding} twice, as {headers[finding]!r} and {header!r}. Remove one.")
    return headers, notes


@lru_cache(maxsize=1024)
def parse_label(value: str) -> int | None:
    """A CheXpert value: 1, 0, -1 or blank, with or without decimals. Anything else raises ValueError."""
    value = value.strip().lower().replace("\N{MINUS SIGN}", "-")
    if is_blank(value):
        return None
    number = _LABEL.fullmatch(value)
    if number is None:
        raise ValueError(f"{value[:20]!r} is not 1, 0, -1 or blank")
    return _LABELS[int(number[1])]


def _is_label(cell: str) -> bool:
    try:
        parse_label(cell)
    except ValueError:
        return False
    return True


def labels_in(cells: Sequence[str], positions: Mapping[str, int]) -> dict[str, int]:
    """A row's labels without its blanks. Raises ValueError, which names the finding, for any other cell."""
    labels = {}
    for finding, index in positions.items():
        try:
            if (label := parse_label(cells[index])) is not None:
                labels[finding] = label
        except ValueError as error:
            raise ValueError(f"column {finding}: {error}") from None
    return labels


def chexpert_labels(labels: Mapping[str, int]) -> Labels:
    return tuple(map(labels.get, FINDINGS))


def beyond_chexpert(labels: Mapping[str, int]) -> dict[str, int]:
    return {finding: label for finding, label in labels.items() if finding not in FINDINGS}


def with_implied(labels: Mapping[str, int], findings: Sequence[str]) -> Mapping[str, int]:
    """A blank is unknown, unless the row settles it: No Finding denies each disease, and a disease denies it."""
    if labels.get(NO_FINDING) == POSITIVE:
        return {**dict.fromkeys(filter(is_disease, findings), NEGATIVE), **labels}
    if NO_FINDING in findings and any(label == POSITIVE and is_disease(name) for name, label in labels.items()):
        return {NO_FINDING: NEGATIVE, **labels}
    return labels


def is_disease(finding: str) -> bool:
    return finding not in (NO_FINDING, SUPPORT_DEVICES)
