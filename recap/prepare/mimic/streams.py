"""JSON files too large to hold in memory."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson

from recap.core.errors import RecapError
from recap.core.files import read_text

_MAX_RECODED_BYTES = 1 << 30


def json_entries(path: Path) -> Iterator[tuple[str, Any]]:
    """The keys and values of the file's object, one at a time, and then those of any object appended to it."""
    if not path.is_file():
        raise RecapError(f"{path} does not exist, or is not a file. Check the path.")
    with path.open("rb") as file:
        head = file.read(4)
        file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
        stream = io.BytesIO(read_text(path, max_bytes=_MAX_RECODED_BYTES).encode()) if b"\0" in head else file
        try:
            yield from ijson.kvitems(stream, "", multiple_values=True, use_float=True)
        except (ijson.JSONError, UnicodeDecodeError):
            # The parser's own message would quote a report.
            raise RecapError(f"{path} is not valid JSON. It may be cut short: copy it again.") from None
