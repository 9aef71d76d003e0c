"""A table of the 14 CheXpert labels by study id, such as RECAP's id2tag.csv."""

from pathlib import Path

from recap.core.errors import RecapError
from recap.core.readers.cells import parse_label
from recap.core.readers.tables import Row, read_table
from recap.core.studies.observations import FINDINGS, Labels


def read_label_file(path: Path) -> dict[str, Labels]:
    table = read_table(path, required=("id", *FINDINGS))
    positions = [table.positions[finding] for finding in FINDINGS]
    parsed: dict[tuple[str, ...], Labels] = {}  # Few patterns cover most rows.
    labels_by_id: dict[str, Labels] = {}
    for row in table.rows:
        if not row["id"]:
            raise RecapError(f"{path}, line {row.line}: the id is empty. Fill it in, or remove the row.")
        cells = tuple(row.cells[position] for position in positions)
        if cells not in parsed:
            parsed[cells] = tuple(_label(path, row, finding) for finding in FINDINGS)
        if labels_by_id.setdefault(row["id"], parsed[cells]) != parsed[cells]:
            raise RecapError(f"{path}, line {row.line}: {row['id']} has other labels on an earlier line. Keep one row.")
    return labels_by_id


def _label(path: Path, row: Row, finding: str) -> int | None:
    try:
        return parse_label(row[finding])
    except ValueError as error:
        raise RecapError(f"{path}, line {row.line}, column {finding}: {error}. Correct the cell.") from None
