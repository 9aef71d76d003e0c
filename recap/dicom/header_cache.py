"""The headers that have been read, a JSON line each. Lines are appended, so an interrupted run keeps its work."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import make_folder
from recap.core.studies.study import View
from recap.dicom.files import Stamp
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.patients import Patient
from recap.reports.deidentification.identifiers import Identifiers

FORMAT_VERSION = 1  # Raise it whenever a file would give another header than before.

_OPENING = '{"format_version": '
_FIELDS = {kind: [each.name for each in fields(kind)] for kind in (Header, Patient, Identifiers)}
_FIRST_LINE = json.dumps({"format_version": FORMAT_VERSION, "fields": _FIELDS[Header]}) + "\n"


@contextmanager
def open_cache(path: Path | None) -> Iterator[tuple[dict[Stamp, Header], Callable[[Stamp, Header], object]]]:
    """What the cache holds, and a function that adds to it."""
    if path is None:
        yield {}, lambda *_: None
        return
    make_folder(path.parent)
    path.touch(mode=0o600)
    with path.open("a+", encoding="ascii", errors="replace", buffering=1) as stream:
        stream.seek(0)
        known, line = {}, stream.readline()
        if not _OPENING.startswith(line[: len(_OPENING)]):
            raise RecapError(f"{path} is not recap's cache of headers. Move it away, or name another --out.")
        if line == _FIRST_LINE:
            for line in stream:
                with suppress(ValueError, TypeError):  # A line that a crash cut short.
                    stamp, values = json.loads(line)
                    known[tuple(stamp)] = _header(values)
            stream.write("" if line.endswith("\n") else "\n")
        else:
            stream.truncate(0)
            stream.write(_FIRST_LINE)
        yield known, lambda stamp, header: stream.write(json.dumps([stamp, header], default=_values) + "\n")


def erase_cache(path: Path) -> None:
    """Unless the file is someone else's."""
    with suppress(OSError), path.open("rb") as stream:
        if stream.read(len(_OPENING)) == _OPENING.encode():
            path.unlink()


def _values(instance: Header | Patient | Identifiers) -> list[object]:
    return [getattr(instance, name) for name in _FIELDS[type(instance)]]


def _header(values: list) -> Header:
    named = dict(zip(_FIELDS[Header], values, strict=True))
    patient = Patient(**dict(zip(_FIELDS[Patient], named["patient"], strict=True)))
    identifiers = Identifiers(*map(tuple, named["identifiers"]))
    named.update(kind=Kind(named["kind"]), view=View(named["view"]), patient=patient, identifiers=identifiers)
    return Header(**named)
