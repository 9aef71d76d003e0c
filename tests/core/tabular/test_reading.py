import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.core.errors import RecapError
from recap.core.tabular import delimited
from recap.core.tabular.reading import parse_columns, read_table

CLEAN = 'id,report\n007,"Clear, 5 µm.\nNo ""mass""."\n12,Opacité\n'
EXPECTED = [("007", 'Clear, 5 µm.\nNo "mass".'), ("12", "Opacité")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def run(content, required=("id", "report"), **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required=required, **options)

    return run


def values(table):
    return [(row["id"], row["report"]) for row in table.rows]


def separated(separator):
    return CLEAN.replace("id,", f"id{separator}").replace("7,", f"7{separator}").replace("2,", f"2{separator}")


SAVED = {
    **{name: CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    **{f"separator {separator!r}": separated(separator) for separator in (";", "\t", "|", ", ")},
    "sep line": "sep=~\n" + separated("~"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "header spelling": CLEAN.replace("id,report", " ID ,Report:"),
    "empty rows": "\n,\n" + CLEAN.replace("\n12", "\n\n,\n12") + " \n",
    "titles": 'Report\nExported, "draft; 2 rows\n\n' + CLEAN,
    "float ids": CLEAN.replace("12,", "12.0,"),
    "trailing separators": CLEAN.replace('."\n', '.",\n').replace("é\n", "é,\n"),
    "repeated header": CLEAN.replace("\n12", "\nid,report\n12"),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved(read, name):
    assert values(read(SAVED[name])) == EXPECTED


@given(
    st.lists(st.text(alphabet='ab é,;|\t"\n\x0c\u2028').map(str.strip), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_reads_back_what_a_csv_writer_wrote(read, reports, separator, quoting):
    rows = [(f"s{number}", report) for number, report in enumerate(reports)]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("id", "report"), *rows])
    assert values(read(text.getvalue())) == rows


@given(st.lists(st.sampled_from(["a", "NA", " ", ",", '"', '""', ',"b"', "\n", "\n\n"]), max_size=12).map("".join))
def test_no_row_is_lost_or_changed_whatever_its_width_and_quotes(read, body):
    reader = csv.reader(io.StringIO(body), skipinitialspace=True, strict=True)
    try:
        expected = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
    except csv.Error:
        with pytest.raises(RecapError, match="a quote is not closed"):
            read(f"id,report\n{body}", skip_ragged=True)
    else:
        path = read(f"id,report\n{body}", skip_ragged=True).path
        rows = delimited.read_rows(path, delimited.read_text_file(path), ["id"])
        assert [cells for _, cells in rows] == [["id", "report"], *expected]


def test_rows_know_their_lines(read):
    assert [row.line for row in read("Title\n\n" + CLEAN).rows] == [4, 6]


def test_big_fields_and_single_columns(read):
    assert len(read("id,report\n1," + "a" * 300_000).rows[0]["report"]) == 300_000
    assert [row["report"] for row in read('report\na, b; c\n"d,\ne"\n', ["report"]).rows] == ["a, b; c", "d,\ne"]


def test_mapped_optional_and_other_columns(read):
    columns = parse_columns(["ID=Study No", "report = text"])
    table = read(",study_no,Text,id,site\n0,5.0,Clear.,x,A\n", optional=["site", "date"], columns=columns)
    (row,) = table.rows
    assert (row["id"], row["report"], row.get("site"), row.get("date")) == ("5", "Clear.", "A", "")
    assert table.has("site")
    assert not table.has("date")
    assert table.other_cells(row) == {"id": "x"}


def test_ragged_rows_can_be_left_to_the_caller(read):
    table = read("id,report\n1,a\n2,b,c\n3\n", skip_ragged=True)
    assert (values(table), table.ragged_lines) == ([("1", "a")], [3, 4])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,report\n1,a\n2,b, c\n", "line 3: the row does not have"),
        ("id,report\n1,a\n2\n", "line 3: the row does not have"),
        ("id,report,note\n1,a,\n2,b, c,\n", "line 3: the row does not have"),
        ('id,report\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ('id,report\n1,"a\n2,"b"\n', "line 2: a quote is not closed"),
        ("id,report,Report\n1,a,b\n", "more than one column 'report'"),
        ("id,report,x,x\n1,a,b,c\n", "more than one column 'x'"),
        ("id;text\n1;a\n", "no column 'report'. Line 1 has 'id', 'text'"),
        ("id,report\n1.23E+11,a\n", "line 2: a spreadsheet has rounded the id"),
        (b"PK\x03\x04xl/workbook", "Save the sheet as .xlsx or CSV"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary file"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "incomplete gzip"),
        ("\n \n", "is empty"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, message):
    with pytest.raises(RecapError, match=f"table.csv.*{message}"):
        read(content)


def test_mistaken_column_options(read):
    with pytest.raises(RecapError, match="Did you mean 'report'"):
        read(CLEAN, columns={"reprt": "report"})
    with pytest.raises(RecapError, match=r"no column 'Day'.*--column"):
        read(CLEAN, optional=["date"], columns={"date": "Day"})
    with pytest.raises(RecapError, match="FIELD=HEADER"):
        parse_columns(["report"])


def test_the_size_limit_counts_decompressed_bytes(read, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 1000)
    for content in (CLEAN.encode() * 100, gzip.compress(CLEAN.encode() * 100)):
        with pytest.raises(RecapError, match="limit of 1,000 bytes"):
            read(content)
