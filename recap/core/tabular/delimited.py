"""CSV and TSV files, gzipped or not, parsed by pandas.

Around it stands what pandas lacks: finding the header below titles, line numbers, and messages that name the cause.
"""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import decode_text
from recap.core.tabular.cells import name_key, with_plain_newlines

MAX_BYTES = 1 << 30  # After decompression.

HEADER_WITHIN_LINES = 50
_SEPARATORS = ",;\t|"
_NUL = "\0"  # No table holds it, so it can join cells, or be the separator of a single column whose commas are text.
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*$', re.IGNORECASE | re.MULTILINE)
_LINE = re.compile(r"^.*$", re.MULTILINE)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BINARY = re.compile(r"[\0-\x08]")


def read_rows(path: Path, text: str, headers: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """The line and cells of each row that is not empty, beginning with the row that has the most of `headers`."""
    import pandas as pd

    csv.field_size_limit(MAX_BYTES)
    start, separator = _find_header(text, headers)
    line, text = text.count("\n", 0, start) + 1, text[start:]
    if '"' in text:
        _check_quotes(path, text, separator, first_line=line)
    frame = pd.read_csv(
        io.StringIO(text),
        sep=separator,
        header=None,
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        engine="python",  # The C engine does not tell a missing cell from an empty one.
        on_bad_lines=lambda cells: [_NUL.join(cells)],  # A row that is too wide stays whole, in its first cell.
    )
    for row in frame.to_numpy():
        cells = row.tolist()
        if not isinstance(cells[-1], str):  # pandas has padded it.
            cells = [part for cell in cells if isinstance(cell, str) for part in cell.split(_NUL)]
        if any(stripped := list(map(str.strip, cells))):
            yield line, stripped
        line += "".join(cells).count("\n") + 1


def read_text_file(path: Path) -> str:
    raw: bytes | None
    try:
        with path.open("rb") as stream:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                raw = gzip.GzipFile(fileobj=stream).read(MAX_BYTES + 1)
            else:
                raw = None if path.stat().st_size > MAX_BYTES else stream.read()
    except FileNotFoundError:
        raise RecapError(f"{path} does not exist. Check the path.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise RecapError(f"{path} is a damaged or incomplete gzip file. Copy it again.") from None
    except OSError as error:
        raise RecapError(f"{path} cannot be read: {error.strerror}.") from None
    if raw is None or len(raw) > MAX_BYTES:
        raise RecapError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes. Split it, or drop unused columns.")
    if raw.startswith(_WORKBOOKS):
        raise RecapError(
            f"{path} is a workbook that is old (.xls), locked or cut short. Save the sheet as .xlsx or CSV."
        )
    text = with_plain_newlines(decode_text(raw)).removesuffix("\x1a")
    if _NUL in text or _BINARY.search(text, 0, 4096):
        raise RecapError(f"{path} is a binary file, not a text table. Save the table as CSV.")
    if not re.search(r"\w", text):
        raise RecapError(f"{path} is empty. It needs a header and rows.")
    return text


def _find_header(text: str, headers: Sequence[str]) -> tuple[int, str]:
    """The offset and separator that yield the most of `headers`. Among equals, the first line of several cells wins."""
    declared = _SEPARATOR_LINE.match(text)
    keys = set(map(name_key, headers))
    lines = (line for line in _LINE.finditer(text) if re.search(r"\w", line[0]))
    candidates = []
    for line in islice(lines, bool(declared), HEADER_WITHIN_LINES):
        for separator in declared[1] if declared else _SEPARATORS:
            names = list(
                map(name_key, next(csv.reader([line[0][:100_000]], delimiter=separator, skipinitialspace=True)))
            )
            rank = (len(keys.intersection(names)), sum(map(bool, names)) > 1, -line.start(), len(names))
            candidates.append((rank, line.start(), separator if len(names) > 1 else _NUL))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else (0, _NUL)


def _check_quotes(path: Path, text: str, separator: str, *, first_line: int) -> None:
    """pandas would silently drop a row whose quotes are malformed."""
    end = f"{re.escape(separator)}\n"
    cells = re.match(rf'(?: *+(?:"[^"]*+(?:""[^"]*+)*+"|(?!")[^{end}]*+)(?:[{end}]|\Z))*+', text)
    if cells and cells.end() < len(text):
        line = first_line + text.count("\n", 0, cells.end())
        raise RecapError(
            f"{path}, line {line}: a quote is not closed, or text follows the closing quote. "
            'Put the whole cell in double quotes, and write a quote inside it as "".'
        )
