"""JSON and JSON Lines as a table: objects in a list or one after another, or one object keyed by id or by column."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.tabular.cells import name_key, with_plain_newlines

Record = dict[str, Any]
Adapt = Callable[[Record], Record | None]  # Gives a record the fields that its writer calls otherwise, or drops it.

_NAME = re.compile(r".*\.(?:jsonl?|ndjson)(?:\.gz)?", re.IGNORECASE)
_START = re.compile(r'[\s\ufeff]*(?:\[\s*)?\{\s*"')
_GAP = re.compile(r"[\s\ufeff]*")  # Joined files keep their byte order marks.
_LIST_GAP = re.compile(r"[\s,]*")


def is_json(path: Path, text: str) -> bool:
    return bool(_NAME.fullmatch(path.name) or _START.match(text))


def read_rows(
    path: Path, text: str, *, needed: Sequence[str], wanted: Sequence[str], adapt: Adapt | None = None
) -> Iterator[tuple[int, list[str]]]:
    """The keys as a header, then each record's line and cells. `needed` and `wanted` are headers."""
    wanted_keys, needed_keys = set(map(name_key, wanted)), set(map(name_key, needed))
    records = []
    for line, record in _records(path, text, wanted_keys, key_name=wanted[0]):
        if not isinstance(record, dict):
            raise RecapError(f'{path}, line {line}: a row is not an object. Write each as {{"{wanted[0]}": ...}}.')
        if (adapted := adapt(record) if adapt else record) is not None:
            records.append((line, adapted))
    if not records:
        raise RecapError(f"{path} has no rows.")
    headers = list(dict.fromkeys(key for _, record in records for key in record))
    yield records[0][0], [header.strip() for header in headers]
    for line, record in records:
        for header in headers:
            if header not in record and name_key(header) in needed_keys:
                raise RecapError(f"{path}, line {line}: a row lacks {header!r}. Give every row the same keys.")
        cells = []
        for header in headers:
            if (cell := _cell(record.get(header))) is None and name_key(header) in wanted_keys:
                raise RecapError(f"{path}, line {line}: {header!r} holds several values. Give it one text or number.")
            cells.append(json.dumps(record[header]) if cell is None else cell)
        yield line, cells


def _cell(value: object) -> str | None:
    """None for what no cell can hold. A list of one, as pycocoevalcap takes a text, is that one."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, list | dict):
        return None
    # A lone surrogate, as from a text that was cut inside an emoji, could not be written out again.
    return "" if value is None else with_plain_newlines(str(value)).strip().encode(errors="replace").decode()


def _records(path: Path, text: str, wanted_keys: set[str], key_name: str) -> list[tuple[int, Any]]:
    values = list(_values(path, text))
    if len(values) != 1 or not isinstance(whole := values[0][1], dict) or not whole:
        return values
    line = values[0][0]
    if wanted_keys.isdisjoint(map(name_key, whole)):
        if all(isinstance(value, dict) for value in whole.values()):
            return [(line, {key_name: key} | record) for key, record in whole.items()]
    elif all(isinstance(column, dict) for column in whole.values()):  # pandas' default.
        rows = dict.fromkeys(row for column in whole.values() for row in column)
        return [(line, {name: column[row] for name, column in whole.items() if row in column}) for row in rows]
    elif all(isinstance(column, list) for column in whole.values()):
        if len(set(map(len, whole.values()))) > 1:
            raise RecapError(f"{path}: its columns differ in length. Give each a value for every row.")
        return [(line, dict(zip(whole, row, strict=True))) for row in zip(*whole.values(), strict=True)]
    return values


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """The line and content of each value at the top, or in a list at the top. Numbers stay as they are spelt."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> Record:
        if len(record := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise RecapError(f"{path}: an object has the key {key[:30]!r} twice. Keep one.")
        return record

    decoder = json.JSONDecoder(
        object_pairs_hook=without_repeats, parse_int=str, parse_float=str, parse_constant=lambda _: None
    )
    position, line, counted = 0, 1, 0
    try:
        while (position := _skip(_GAP, text, position)) < len(text):
            value, end = decoder.raw_decode(text, position)
            is_list = isinstance(value, list)
            position += is_list
            for item in value if is_list else [value]:
                position = _skip(_LIST_GAP, text, position)
                line, counted = line + text.count("\n", counted, position), position
                yield line, item
                if is_list:  # Read again, only to find the next one's line.
                    position = decoder.raw_decode(text, position)[1]
            position = end
    except json.JSONDecodeError as error:
        raise RecapError(
            f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}). Mend it, or copy the file again if it "
            "is cut short."
        ) from None
    except RecursionError:
        raise RecapError(f"{path} is nested too deeply to be a table. Check the path.") from None


def _skip(gap: re.Pattern[str], text: str, position: int) -> int:
    found = gap.match(text, position)
    return found.end() if found else position
