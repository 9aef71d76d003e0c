import zipfile
from datetime import datetime

import pytest
from openpyxl import Workbook

from recap.core.errors import RecapError
from recap.core.tabular.reading import read_table

HEADER = ["ID", "Date", "Report"]


def write(path, *sheets):
    book = Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in sheet["A"]:
            cell.number_format = "00000"
    book.save(path)
    return path


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    rows = [
        ["Export"],
        [],
        HEADER,
        ["007", datetime(2024, 3, 1), "NA"],
        [],
        [42, datetime(2024, 1, 3, 9, 30), "A.\nB."],
    ]
    table = read_table(write(tmp_path / "ris.xlsx", [["Read me"]], rows), required=("id", "date", "report"))
    assert [(row.line, row.cells) for row in table.rows] == [
        (4, ["007", "2024-03-01", "NA"]),
        (6, ["00042", "2024-01-03T09:30:00", "A.\nB."]),
    ]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[HEADER, ["1", "", "A."]], [HEADER, ["2", "", "B."]]], "several sheets"),
        ([[HEADER, [1234567890123456789, "", "A."]]], "has rounded the id"),
        ([[]], "is empty"),
    ],
)
def test_what_would_be_lost_is_refused(tmp_path, sheets, message):
    with pytest.raises(RecapError, match=message):
        read_table(write(tmp_path / "ris.xlsx", *sheets), required=("id", "report"))


def test_another_zip_archive_gets_a_message(tmp_path):
    with zipfile.ZipFile(tmp_path / "ris.xlsx", "w") as archive:
        archive.writestr("ris.csv", "id\n1")
    with pytest.raises(RecapError, match="a zip archive or a damaged workbook"):
        read_table(tmp_path / "ris.xlsx", required=("id",))
