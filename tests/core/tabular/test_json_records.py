import gzip
import json

import pandas as pd
import pytest

from recap.core.errors import RecapError
from recap.core.tabular.reading import read_table

ROWS = [{"id": "007", "text": 'A "mass",\n5 cm \u2028é'}, {"id": "12345678901234567890", "text": ""}]
FRAME = pd.DataFrame(ROWS)
SAVED = {
    "list": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "lines": "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
    "joined files": "".join("\ufeff" + json.dumps(row, indent=1) for row in ROWS),
    "by id": json.dumps({row["id"]: {"text": [row["text"]]} for row in ROWS}),
    "pandas": FRAME.to_json(),
    "columns": json.dumps(FRAME.to_dict("list")),
    "numbers and null": json.dumps([ROWS[0], {"id": 12345678901234567890, "text": None, "boxes": [[1, 2], [3, 4]]}]),
}


def read(path):
    return read_table(path, required=["id", "text"])


@pytest.mark.parametrize("layout", SAVED)
@pytest.mark.parametrize(("name", "encoding"), [("t.json", "utf-8"), ("t.txt", "utf-16"), ("t.jsonl.gz", "utf-8")])
def test_every_layout_gives_the_same_rows(tmp_path, layout, name, encoding):
    content = SAVED[layout].encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert [{key: row[key] for key in ("id", "text")} for row in read(tmp_path / name).rows] == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1, "text": "a"}\n{"id": 2, "text": "b', "line 2: this is not valid JSON"),
        ('[\n{"id": 1,\n"text": "a"},\n{"id": 2, "txt": "b"}]', "line 4: a row lacks 'text'"),
        ('{"id": 1, "text": ["a", "b"]}', "'text' holds several values"),
        ('{"1": {"text": "a"}, "1": {"text": "b"}}', "the key '1' twice"),
        ('{"id": [1, 2], "text": ["a"]}', "differ in length"),
        ('["a", "b"]', "not an object"),
        ('{"id": 1, "report": "a"}', "no column 'text'"),
        ('{"id": 1.2e+21, "text": "a"}', "rounded"),
        ("[" * 100_000 + "1", "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_what_could_be_misread_gets_a_message(tmp_path, text, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(RecapError, match=message):
        read(tmp_path / "t.json")
