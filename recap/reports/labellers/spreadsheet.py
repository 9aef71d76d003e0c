"""Adds the 14 labels to a user's table of reports."""

import csv
import re
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError, some_of
from recap.core.outputs import Output
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import MAX_REPORT_CHARACTERS
from recap.core.tabular.cells import escape_formula, name_key
from recap.core.tabular.reading import read_table
from recap.reports.labellers import Labeller, label_distinct
from recap.reports.labellers.language import is_english

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".gz", ".json", ".parquet")
_WORD = re.compile(r"[^\W_]")
_NO_TEXT = frozenset({"nan", "na", "none", "null"})  # How programs spell an empty cell, by `name_key`.


def add_labels(
    path: Path, out: Path, *, text_column: str, labeller: Labeller, overwrite: bool = False
) -> tuple[int, int]:
    """Writes the table to `out`, labels last. Returns the number of rows, and of reports that are not in English."""
    if out.suffix.lower() in _OTHER_FORMATS:
        raise RecapError(f"{out} would hold plain CSV, not {out.suffix}. Give --out a name that ends in .csv.")
    output = Output(out, f"labels of {path.resolve()}", overwrite)
    output.check()
    table = read_table(path, required=[text_column])
    if long := [row.line for row in table.rows if len(row[text_column]) > MAX_REPORT_CHARACTERS]:
        raise RecapError(
            f"{path}, line {some_of(long)}: the report has over {MAX_REPORT_CHARACTERS:,} characters. "
            "Shorten it, or look for a stray quote that joins several rows."
        )
    if empty := [row.line for row in table.rows if not _has_text(row[text_column])]:
        warn(f"{path}, line {some_of(empty)}: there is no report, so all 14 labels are blank.")
    reports = set(filter(_has_text, (row[text_column] for row in table.rows)))
    unreadable = set(filterfalse(is_english, reports))
    if foreign := [row.line for row in table.rows if row[text_column] in unreadable]:
        warn(f"{path}, line {some_of(foreign)}: the report is not in English, so all 14 labels are blank.")
    headers = _rename_clashing(table.headers)
    with output.file() as scratch, scratch.open("w", encoding="utf-8", newline="") as stream:
        labels = label_distinct(labeller, reports - unreadable)
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow([*map(escape_formula, headers), *FINDINGS])
        for row in table.rows:
            writer.writerow([*map(escape_formula, row.cells), *labels.get(row[text_column], [None] * len(FINDINGS))])
    return len(table.rows), len(foreign)


def _has_text(cell: str) -> bool:
    return bool(_WORD.search(cell)) and (len(cell) > 6 or name_key(cell) not in _NO_TEXT)


def _rename_clashing(headers: Sequence[str]) -> list[str]:
    """Labels that the table already has may be someone's work, so they stay, under other names."""
    findings, taken = set(map(name_key, FINDINGS)), set(map(name_key, headers))
    clashing = [header for header in headers if name_key(header) in findings]
    suffix = " (input)"
    while any(name_key(header + suffix) in taken for header in clashing):
        suffix += " (input)"
    if clashing:
        warn(f"The table already has {some_of(clashing, 3)}. Such columns are kept, with{suffix} after their names.")
    return [header + suffix if header in clashing else header for header in headers]
