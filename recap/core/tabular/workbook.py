"""Excel workbooks (.xlsx), opened by pandas, with each cell as the sheet shows it."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError, some_of
from recap.core.tabular.cells import name_key, with_plain_newlines
from recap.core.tabular.delimited import HEADER_WITHIN_LINES, MAX_BYTES

_Rows = list[tuple[int, list[str]]]

_PADDED = re.compile("0{2,}")
_EXACT_DIGITS = 15  # Excel rounds a longer number.


def is_workbook(path: Path) -> bool:
    return path.is_file() and zipfile.is_zipfile(path)


def read_rows(path: Path, headers: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each row that is not empty, from the sheet and row that have the most of `headers`."""
    keys, sheets = set(map(name_key, headers)), _read_sheets(path)
    if not sheets:
        raise RecapError(f"{path} is empty. It needs a header and rows.")

    def rank(cells: list[str]) -> tuple[int, bool]:
        return len(keys.intersection(map(name_key, cells))), sum(map(bool, cells)) > 1

    tables = {}
    for name, rows in sheets.items():
        ranks = [rank(cells) for _, cells in rows[:HEADER_WITHIN_LINES]]
        tables[name] = max(ranks), rows[ranks.index(max(ranks)) :]
    best = max(rank for rank, _ in tables.values())
    names = [name for name, (rank, _) in tables.items() if rank == best]
    if len(names) > 1 and best[0]:
        raise RecapError(f"{path} has the columns on several sheets ({some_of(names)}). Put all rows on one.")
    return iter(tables[names[0]][1])


def _read_sheets(path: Path) -> dict[str, _Rows]:
    import pandas as pd

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise RecapError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Split it.")
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as workbook:
            # A data frame would lose the number formats, which hold an id's leading zeros.
            sheets = {sheet.title: _rows(sheet) for sheet in workbook.book.worksheets if sheet.sheet_state == "visible"}
    except RecapError:
        raise
    except Exception:  # openpyxl answers damage with many classes of error.
        raise RecapError(f"{path} is a zip archive or a damaged workbook. Save the sheet as .xlsx or CSV.") from None
    return {name: rows for name, rows in sheets.items() if rows}


def _rows(sheet: Any) -> _Rows:
    sheet.reset_dimensions()  # Exporters misstate them.
    rows = [(number, cells) for number, row in enumerate(sheet.iter_rows(), 1) if any(cells := list(map(_shown, row)))]
    width = max((len(cells) for _, cells in rows), default=0)
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, datetime | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, int | float) and float(value).is_integer():
        if abs(value) >= 10**_EXACT_DIGITS:
            return f"{value:.5E}"
        return str(int(value)).zfill(len(cell.number_format) if _PADDED.fullmatch(cell.number_format) else 0)
    return with_plain_newlines(str(value).replace("_x000D_", "\r")).strip()
