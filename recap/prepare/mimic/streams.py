"""JSON files too large to hold in memory."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson

from recap.core.errors import RecapError


def json_entries(path: Path) -> Iterator[tuple[str, Any]]:
    """The keys and values of the file's object, one at a time, and then those of any object appended to it."""
    if not path.is_file():
        raise RecapError(f"{path} does not exist, or is not a file. Check the path.")
    with path.open("rb") as file, io.TextIOWrapper(file, json.detect_encoding(file.peek(4))) as text:
        stream = SimpleNamespace(read=lambda size: text.read(size).encode())  # ijson reads UTF-8 alone.
        try:
            yield from ijson.kvitems(stream, "", multiple_values=True, use_float=True)
        except (ijson.JSONError, UnicodeDecodeError):
            # The parser's own message would quote a report.
            raise RecapError(f"{path} is not valid JSON. It may be cut short: copy it again.") from None
