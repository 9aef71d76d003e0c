"""Any table with one row an image, and a report, labels or both."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import StudyImage
from recap.core.studies.views import parse_view
from recap.core.tabular.cells import is_blank, name_key, parse_number, parse_split
from recap.core.tabular.reading import Row, Table, read_table
from recap.prepare.formats.csv.chronology import read_chronology
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.rows import find_table, image_path, merge_rows, ragged_rows
from recap.prepare.steps.columns import is_personal
from recap.prepare.steps.labels.findings import chexpert_labels, find_label_columns, labels_in
from recap.reports.deidentification.identifiers import Identifiers, IdentifyingColumns
from recap.reports.deidentification.scrubbing import SCRUBBED, scrub_reports
from recap.reports.markup import plain_text
from recap.reports.sections import has_section_headers, parse_sections, target_of

ACCEPTS = frozenset({"images", "columns", "sections", "unit", "date_order"})

_REQUIRED = ("id", "patient_id", "image")
_OPTIONAL = ("report", "date", "time", "order", "view", "split", *FINDINGS)
_REPORT_HEADER = re.compile("report|text|findings$|impression|narrative|caption")
_LEAST_WORDS_OF_PROSE = 5


def read(source: Path, options: ReaderOptions) -> Source:
    path = find_table(source, "*")
    table = read_table(path, required=_REQUIRED, optional=_OPTIONAL, columns=options.columns, skip_ragged=True)
    folder, names = (options.images or path.parent).resolve(), options.sections or ("findings",)
    has_reports = any(not is_blank(row.get("report")) for row in table.rows)
    label_columns, unused = _label_columns(table, has_reports)
    order_named = "order" in map(name_key, options.columns)
    by_order, times, unreadable_times = read_chronology(table, options.date_order, order_named=order_named)
    # What no field of the record holds stays in `extra`.
    kept = [table.positions[field] for field in ("date", "time", "view") if table.has(field)]
    has_headers: Counter[bool] = Counter()
    scrubbed = _scrub(table) if has_reports else {}

    def entries(row: Row) -> Iterator[Record | Exclusion]:
        origin = table.origin(row.line)
        try:
            split, labels = _split(row), labels_in(row.cells, label_columns)
            if is_blank(row["id"]):
                raise ValueError("it has no id")
            if not is_blank(row.get("report")) and (row["id"], row["report"]) not in scrubbed:
                raise ValueError("its report is RTF that is damaged or cut short")
        except ValueError as error:
            yield Exclusion(row["id"] or origin, "bad row", f"{origin}: {error}")
            return
        order = parse_number(row["order"]) if by_order else None
        text = scrubbed.get((row["id"], row.get("report")), "")
        if by_order and order is None and not is_blank(row.get("order")):
            yield Exclusion(row["id"], "order unreadable (study kept without it)", origin)
        sections, headed = _sections(text)
        has_headers[headed] += bool(text)
        image = StudyImage(image_path(folder, row["image"]), parse_view(row.get("view")))
        yield Record(
            id=row["id"],
            origin=origin,
            patient_id=None if is_blank(row["patient_id"]) else row["patient_id"],
            split=split,
            images=() if is_blank(row["image"]) else (image,),
            report=target_of(sections, names if headed else ("findings",), addendum=True),
            sections=sections if headed else {},
            time=times.get(row.line),
            order=order,
            finding_labels=labels,
            extra=table.other_cells(row) | {table.headers[index]: row.cells[index] for index in kept},
        )

    rows = [entry for row in table.rows for entry in entries(row)]
    records = list(merge_rows(rows, options.unit))
    merged = {record.study_id or record.id for record in records if isinstance(record, Record)}
    for record in records:
        if isinstance(record, Record) and not record.finding_labels.keys().isdisjoint(FINDINGS):
            record.labels = chexpert_labels(record.finding_labels)  # A labeller always sets one, so all blank is none.
    if options.sections and not has_headers[True]:
        warn(
            f"--sections has no effect: no report in {path.name} has headers such as FINDINGS:, so each is taken whole."
        )
    return Source(
        format="csv",
        path=path,
        image_folder=folder,
        records=[*ragged_rows(table), *unreadable_times, *records],
        lost_visits=[row for row in rows if isinstance(row, Record) and row.id not in merged],
        sections="+".join(names) if has_headers[True] else "report" if has_reports else "none",
        unit=options.unit or "study",
        labels=f"file:{path.name}" if label_columns else None,
        findings=tuple(label_columns),
        priors="order" if by_order else "time" if times else "none",
        completes_splits=True,
        users_own=True,
        notes={
            **unused,
            SCRUBBED: sum(text != raw for (_, raw), text in scrubbed.items()),
            "rows whose report has no headers and was taken whole": has_headers[False] if has_headers[True] else 0,
            "rows linked by date, not by their order (--column order=HEADER insists)": 0
            if by_order
            else sum(not is_blank(row.get("order")) for row in table.rows),
            "rows without priors, as the table has no date or order": 0 if by_order or times else len(table.rows),
        },
    )


def _scrub(table: Table) -> dict[tuple[str, str], str]:
    """The reports by id and raw text. A study's rows share their names, which need filling in only once."""
    columns = IdentifyingColumns(table.headers)
    known: dict[str, Identifiers] = defaultdict(Identifiers)
    for row in table.rows:
        known[row["id"]] |= columns.read(row.cells) | Identifiers(ids=(row["id"], row["patient_id"]))
    reports = {}
    for study, text in {(row["id"], row["report"]) for row in table.rows if not is_blank(row.get("report"))}:
        with suppress(ValueError):  # The caller reports it.
            reports[study, text] = (plain_text([text]), known[study])
    return scrub_reports(reports)


@lru_cache(maxsize=16)
def _sections(report: str) -> tuple[Mapping[str, str], bool]:
    """And whether the report has headers."""
    return parse_sections(report), has_section_headers(report)


def _split(row: Row) -> str | None:
    split = parse_split(row.get("split"))
    if split is None and not is_blank(row.get("split")):
        raise ValueError(f"the split {name_key(row['split'])[:20]!r} is not train, val or test")
    return split


def _label_columns(table: Table, has_reports: bool) -> tuple[dict[str, int], dict[str, int]]:
    """Each finding's column, and notes. Beside reports there are none, unless one is of CheXpert's 14."""
    positions = {finding: table.positions[finding] for finding in FINDINGS if table.has(finding)}
    others = table.other_columns()
    headers, notes = find_label_columns(table.path, others)
    for finding, header in headers.items():
        positions.setdefault(finding, table.headers.index(header))
    if has_reports or not table.rows:
        return ({}, {}) if positions.keys().isdisjoint(FINDINGS) else (positions, notes)
    prose = next((header for header, cells in others.items() if _may_be_reports(header, cells)), None)
    if prose or not positions:
        cause = f"{prose[:30]!r} may hold reports" if prose else "no column holds labels (1, 0, -1 or blank)"
        raise RecapError(
            f"{table.path} has no column 'report' with text in it, and {cause}. Name the reports with "
            "--column report=HEADER, or give a table with labels and no text."
        )
    return positions, notes


def _may_be_reports(header: str, cells: list[str]) -> bool:
    words = [len(cell.split()) for cell in cells]
    if _REPORT_HEADER.search(name_key(header)):
        return max(words) > 1
    return not is_personal(header) and sum(words) >= _LEAST_WORDS_OF_PROSE * len(words)
