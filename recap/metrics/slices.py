"""Subgroup analysis (`recap score --by`): sensitivity and precision in each slice of the studies."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from recap.core.errors import RecapError, some_of
from recap.core.studies.observations import NO_FINDING
from recap.core.studies.study import Study, View
from recap.core.studies.views import parse_view
from recap.core.tabular.cells import clean_id, is_blank, name_key, parse_number
from recap.core.tabular.dates import parse_date
from recap.metrics.proportions import Proportion, clustered_proportion
from recap.metrics.statistics import Statistics

MAX_SLICES = 100

Cells = Mapping[str, Mapping[str, str]]  # By study id, then by header.

_ALSO_CALLED = {
    "sex": ("gender", "patientsex"),
    "age": ("patientage",),
    "ageband": ("age", "patientage"),
    "view": ("viewposition",),
    "year": ("date", "studydate"),
}
_BAND_STARTS = (0, 18, 40, 60, 80)
_BANDS = ("0-17", "18-39", "40-59", "60-79", "80+")
_OLDEST = 125
# DICOM writes 045Y or 006M, and de-identified tables 90+ or >89.
_AGE = re.compile(
    r"(?P<over>>=? ?)?(?P<number>\d+(?:[.,]\d+)?(?:e[+-]?\d\d?)?) ?(?P<plus>\+)? ?(?P<unit>[a-z][a-z ./]*)?"
)
_UNITS_A_YEAR = {"y": 1, "m": 12, "w": 52.18, "d": 365.25}
_SEXES = {"m": "M", "male": "M", "f": "F", "female": "F"}
_NO_VALUE = "(no value)"
_MAX_NAME_WIDTH = 40


@dataclass(frozen=True, slots=True)
class Rates:
    """How the drafts' positives agree with the references'."""

    sensitivity: Proportion  # Of the references' positives, those that the drafts have.
    precision: Proportion  # Of the drafts' positives, those that the references have.


@dataclass(frozen=True, slots=True)
class Slice:
    """The studies that share one value of a column."""

    value: str | None  # None for the studies that have none.
    studies: int
    patients: int
    overall: Rates  # Pooled over the findings, without No Finding: on normal studies it would drown the rest.
    per_finding: dict[str, Rates]


def _age_band(text: str) -> str:
    age = _AGE.fullmatch(text.lower())
    if age is None or (per_year := _UNITS_A_YEAR.get((age["unit"] or "y")[0])) is None:
        return text
    years = (parse_number(age["number"]) or 0) / per_year
    spans_bands = (age["over"] or age["plus"]) and years < _BAND_STARTS[-1]
    return text if spans_bands or years > _OLDEST else _BANDS[bisect_right(_BAND_STARTS, years) - 1]


def _year(text: str) -> str:
    years = {date[:4] for date in (parse_date(text, "dmy"), parse_date(text, "mdy")) if date}
    return years.pop() if len(years) == 1 else text


def _view(text: str) -> str:
    view = parse_view(text)
    return text if view is View.UNKNOWN else view.value


# What one of these cannot read stays as it was written, and so makes a slice that shows the fault.
_READERS: dict[str, Callable[[str], str]] = {
    "sex": lambda text: _SEXES.get(text.lower(), text),
    "age": _age_band,
    "ageband": _age_band,
    "view": _view,
    "year": _year,
}


def corpus_cells(studies: Sequence[Study]) -> Cells:
    """The source's other columns, and in place of its spelling of them, the view and year that the corpus read."""
    cells = {}
    for study in studies:
        view = study.images[0].view
        read = {
            "view": "" if view is View.UNKNOWN else view.value,
            "year": (study.time or "")[:4],
            "follow_up": str(study.prior_id is not None),
        }
        known = {name_key(name) for name, value in read.items() if value}
        others = {header: cell for header, cell in study.extra.items() if name_key(header) not in known}
        cells[study.id] = others | {name: value for name, value in read.items() if value}
    return cells


def group_by(column: str, sources: Sequence[Cells]) -> dict[str, str | None]:
    """Each study's slice, from the first source that has any value in the column. None where a study has none."""
    key = name_key(column)
    for cells in sources:
        texts = {study: _cell(row, column) for study, row in cells.items()}
        if any(texts.values()):
            break
    else:
        filled = {header for cells in sources for row in cells.values() for header in row if _cell(row, header)}
        close = get_close_matches(column, filled, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"These have values: {some_of(sorted(filled), 30)}."
        raise RecapError(
            f"--by {column}: no study has a value for it. Add that column to the file, or give a --corpus that has it."
            + (f" {hint}" if filled else "")
        )

    read = {text: _READERS.get(key, str)(text) for text in set(texts.values()) if text}
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for text in filter(None, texts.values()):
        spellings[read[text].casefold()][read[text]] += 1
    if len(spellings) > MAX_SLICES:
        raise RecapError(
            f"--by {column} would make {len(spellings):,} slices; the limit is {MAX_SLICES}. "
            "Add a column that groups its values to the predictions file."
        )
    commonest = {folded: max(sorted(counts), key=counts.__getitem__) for folded, counts in spellings.items()}
    return {study: commonest[read[text].casefold()] if text else None for study, text in texts.items()}


def _cell(row: Mapping[str, str], column: str) -> str:
    """Empty where there is no value."""
    key = name_key(column)
    for name in (key, *_ALSO_CALLED.get(key, ())):
        headers = [header for header in row if name_key(header) == name]
        if column in headers:  # The user's exact spelling settles a tie.
            headers = [column]
        if len(headers) > 1:
            raise RecapError(f"--by {column} may mean {some_of(map(repr, headers))}. Spell it as one of them.")
        text = " ".join(unicodedata.normalize("NFKC", row[headers[0]]).split()) if headers else ""
        if not is_blank(text) and text.lower() not in ("?", "unknown"):
            return clean_id(text)
    return ""


def score_slices(statistics: Statistics, groups: Mapping[str, str | None]) -> list[Slice]:
    """`groups` gives each study's value. In their natural order, and those without one last."""
    values = [groups[study] for study in statistics.ids]
    return [
        _score(statistics.select(np.array([each == value for each in values]), "slice"), value)
        for value in sorted(set(values), key=_natural_order)
    ]


def _natural_order(value: str | None) -> tuple[bool, list[str], str]:
    parts = re.split(r"([0-9]+)", (value or "").casefold())
    return value is None, [part.zfill(20) if index % 2 else part for index, part in enumerate(parts)], value or ""


def _score(statistics: Statistics, value: str | None) -> Slice:
    patients, patient_of = np.unique(statistics.arrays["patient"][:, 0], return_inverse=True)
    drafted, expected = statistics.arrays["drafted"], statistics.arrays["expected"]

    def rates(columns: Sequence[int]) -> Rates:
        agreed, in_references, in_drafts = (
            np.bincount(patient_of, weights=counts[:, columns].sum(axis=1))
            for counts in (drafted * expected, expected, drafted)
        )
        return Rates(clustered_proportion(agreed, in_references), clustered_proportion(agreed, in_drafts))

    abnormal = [index for index, finding in enumerate(statistics.findings) if finding != NO_FINDING]
    per_finding = {finding: rates([index]) for index, finding in enumerate(statistics.findings)}
    return Slice(value, len(statistics), len(patients), rates(abnormal), per_finding)


def describe_slices(column: str, slices: Sequence[Slice]) -> str:
    """A block for each finding, so that its slices stand next to each other."""
    names = [_NO_VALUE if each.value is None else _printable(each.value) for each in slices]
    width = min(_MAX_NAME_WIDTH, max(24, *map(len, names))) + 2

    def line(name: str, sensitivity: str, precision: str, tail: str = "") -> str:
        return f"{name:<{width + 1}} {sensitivity:<34} {precision:<34}{tail}".rstrip()

    def row(name: str, rates: Rates, tail: str = "") -> str:
        return line(f"  {name}", _proportion(rates.sensitivity), _proportion(rates.precision), tail)

    lines = [
        f"By {column}: shares, their 95% intervals, and their counts.",
        "",
        line("All but No Finding", "sensitivity", "precision", "studies  patients"),
    ]
    for name, each in zip(names, slices, strict=True):
        lines.append(row(name, each.overall, f"{each.studies:>7,}  {each.patients:>8,}"))
    unseen = []
    for finding in slices[0].per_finding:
        found = [each.per_finding[finding] for each in slices]
        if any(rates.sensitivity.of or rates.precision.of for rates in found):
            lines += ["", line(finding, "sensitivity", "precision"), *map(row, names, found)]
        else:
            unseen.append(finding)
    return "\n".join(lines + (["", f"In no reference and no draft: {', '.join(unseen)}."] if unseen else []))


def _proportion(share: Proportion) -> str:
    if share.value is None:
        return f"{'-':<21}0/0"
    return f"{share.value:.3f} [{share.low:.3f}, {share.high:.3f}] {share.count:,}/{share.of:,}"


def _printable(text: str) -> str:
    """A cell must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
