"""Any table with one row an image."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from recap.core.console import warn
from recap.core.errors import RecapError
from recap.core.readers.cells import is_blank, name_key, parse_label, parse_number, parse_split
from recap.core.readers.dates import AmbiguousDateError, parse_dates, parse_times
from recap.core.readers.options import DateOrder, ReaderOptions, target_of
from recap.core.readers.personal.identifiers import Identifiers, IdentifyingColumns
from recap.core.readers.personal.scrubbing import SCRUBBED, scrub_reports
from recap.core.readers.records import Record, Source
from recap.core.readers.rows import find_table, image_path, merge_rows, ragged_rows
from recap.core.readers.tables import Row, Table, read_table
from recap.core.readers.views import parse_view
from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import FINDINGS, Labels
from recap.core.studies.study import StudyImage
from recap.core.text.sections import MAIN_SECTIONS, parse_sections

ACCEPTS = frozenset({"images", "columns", "sections", "unit", "date_order"})

_REQUIRED = ("id", "patient_id", "image", "report")
_OPTIONAL = ("date", "time", "order", "view", "split", *FINDINGS)
# Other capitals before a colon, such as LUNGS:, may as well head a paragraph of bare findings.
_REPORT_PARTS = frozenset({*MAIN_SECTIONS, "indication", "history", "comparison", "technique", "examination"})


def read(source: Path, options: ReaderOptions) -> Source:
    path = find_table(source, "*.[ct]sv")
    table = read_table(path, required=_REQUIRED, optional=_OPTIONAL, columns=options.columns, skip_ragged=True)
    folder, names = (options.images or path.parent).resolve(), options.sections or ("findings",)
    by_order = any(not is_blank(row.get("order")) for row in table.rows)
    if by_order and all(parse_number(row["order"]) is None for row in table.rows):
        raise RecapError(f"{path}: the column of the order holds no number. Name another with --column order=HEADER.")
    times, doubts = _read_times(table, options.date_order, needed=not by_order)
    label_columns = [table.positions[finding] for finding in FINDINGS if table.has(finding)]
    labelled = len(label_columns) == len(FINDINGS)
    # What no field of the record holds stays in `extra`.
    kept = [table.positions[field] for field in ("date", "time", "view") if table.has(field)]
    kept += [] if labelled else label_columns
    has_headers: Counter[bool] = Counter()
    scrubbed = _scrub(table)

    def entries(row: Row) -> Iterator[Record | Exclusion]:
        origin = f"{path.name}, line {row.line}"
        try:
            split, labels = _split(row), _labels(row) if labelled else None
            if is_blank(row["id"]):
                raise ValueError("it has no id")
        except ValueError as error:
            yield Exclusion(row["id"] or origin, "bad row", f"{origin}: {error}")
            return
        order, text = parse_number(row.get("order")), scrubbed.get((row["id"], row["report"]), "")
        if order is None and not is_blank(row.get("order")):
            yield Exclusion(row["id"], "order unreadable (study kept without it)", origin)
        sections = _sections(text)
        has_headers[sections is not None] += bool(text)
        image = StudyImage(image_path(folder, row["image"]), parse_view(row.get("view")))
        yield Record(
            id=row["id"],
            origin=origin,
            patient_id=None if is_blank(row["patient_id"]) else row["patient_id"],
            split=split,
            images=() if is_blank(row["image"]) else (image,),
            report=text if sections is None else target_of(sections, names),
            sections=sections or {},
            time=times.get(row.line),
            order=order,
            labels=labels,
            extra=table.other_cells(row) | {table.headers[index]: row.cells[index] for index in kept},
        )

    records = list(merge_rows((entry for row in table.rows for entry in entries(row)), options.unit))
    if options.sections and not has_headers[True]:
        warn(
            f"--sections has no effect: no report in {path.name} has headers such as FINDINGS:, so each is taken whole."
        )
    return Source(
        format="csv",
        path=path,
        image_folder=folder,
        records=[*ragged_rows(table), *doubts, *records],
        sections="+".join(names) if has_headers[True] else "report",
        unit=options.unit or "study",
        labels=f"file:{path.name}" if labelled else None,
        priors="order" if by_order else "time" if times else "none",
        completes_splits=True,
        users_own=True,
        named_by="origin",
        notes={
            SCRUBBED: sum(text != raw for (_, raw), text in scrubbed.items()),
            "rows whose report has no headers and was taken whole": has_headers[False] if has_headers[True] else 0,
            "label columns unused, as all 14 are needed": 0 if labelled else len(label_columns),
            "rows without priors, as the table has no date or order": 0 if by_order or times else len(table.rows),
        },
    )


def _scrub(table: Table) -> dict[tuple[str, str], str]:
    """The reports by id and raw text. A study's rows share their names, which need filling in only once."""
    columns = IdentifyingColumns(table.headers)
    known: dict[str, Identifiers] = defaultdict(Identifiers)
    for row in table.rows:
        known[row["id"]] |= columns.read(row.cells) | Identifiers(ids=(row["id"], row["patient_id"]))
    reports = {(row["id"], row["report"]) for row in table.rows if not is_blank(row["report"])}
    return scrub_reports({(study, text): (text, known[study]) for study, text in reports})


@lru_cache(maxsize=16)
def _sections(report: str) -> Mapping[str, str] | None:
    """None for a report without headers."""
    sections = parse_sections(report)
    only_headers = bool(report) and not sections
    return sections if only_headers or not _REPORT_PARTS.isdisjoint(sections) else None


def _split(row: Row) -> str | None:
    split = parse_split(row.get("split"))
    if split is None and not is_blank(row.get("split")):
        raise ValueError(f"the split {name_key(row['split'])[:20]!r} is not train, val or test")
    return split


def _labels(row: Row) -> Labels | None:
    labels = tuple(parse_label(row[finding]) for finding in FINDINGS)
    return labels if any(label is not None for label in labels) else None  # A labeller always sets one.


def _read_times(table: Table, order: DateOrder | None, *, needed: bool) -> tuple[dict[int, str], list[Exclusion]]:
    """Each row's time by its line, and the rows whose date or time could not be read."""
    field = "date" if table.has("date") else "time"  # A lone `time` column holds whole timestamps.
    rows = [row for row in table.rows if not is_blank(row.get(field))]
    places: dict[str, str] = {}
    for row in rows:
        places.setdefault(row[field], f"{table.path}, line {row.line}")
    try:
        dates = parse_dates(places, order)
    except AmbiguousDateError:
        if needed:
            raise
        return {}, []
    if needed and rows and not any(dates.values()):
        raise RecapError(
            f"{table.path}, line {rows[0].line}: neither this {field} nor any other can be read as a date. Write dates "
            "as 2020-03-04, check --date-order, or name a column of day or visit numbers with --column order=HEADER."
        )
    clocks = parse_times({row.get("time") for row in rows if field == "date" and not is_blank(row.get("time"))})
    times, doubts = {}, []
    for row in rows:
        day, clock = dates[row[field]], clocks.get(row.get("time"), "")
        if day:
            times[row.line] = f"{day[:10]}T{clock}" if clock and len(day) >= 10 else day
        if needed and (day is None or clock is None):
            reason = f"{'time' if day else 'date'} unreadable (study kept without it)"
            doubts.append(Exclusion(row["id"], reason, f"{table.path.name}, line {row.line}"))
    return times, doubts
