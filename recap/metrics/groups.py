"""The slice that each study falls in, by a column of the corpus or of the predictions file."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches

from recap.core.errors import RecapError, some_of
from recap.core.studies.study import Study, View
from recap.core.studies.views import parse_view
from recap.core.tabular.cells import clean_id, is_blank, name_key, parse_number
from recap.core.tabular.dates import parse_date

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
