"""A folder of reports: DICOM structured reports, tables, and text or RTF files named for their study."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import read_text
from recap.core.studies.corpus import Exclusion
from recap.core.tabular.cells import with_plain_newlines
from recap.core.tabular.reading import TABLE_NAME
from recap.dicom.header import Header
from recap.dicom.kinds import Kind
from recap.dicom.reports import read_report_text
from recap.prepare.formats.dicom.report_table import read_report_table
from recap.prepare.formats.dicom.versions import Status, Version, parse_status, stated_status
from recap.prepare.options import ReaderOptions
from recap.reports.markup import plain_text
from recap.reports.sections import with_plain_headers

_MAX_BYTES = 1 << 24  # RTF may hold a letterhead's picture.
_TEXT = re.compile(
    r"(?P<key>.+?)(?:[_. -](?P<status>[a-z]{4,})(?:[_ -]?(?P<number>\d+))?)?\.(?:txt|rtf)", re.IGNORECASE
)
_UID = re.compile(r"\d+(?:\.\d+){3,}")


def is_report_file(header: Header) -> bool:
    name = Path(header.path).name
    return header.kind is Kind.REPORT if header.is_dicom else bool(TABLE_NAME.fullmatch(name) or _TEXT.fullmatch(name))


def read_report_files(headers: Iterable[Header], options: ReaderOptions) -> Iterator[Version | Exclusion]:
    for header in headers:
        path = Path(header.path)
        if not header.is_dicom and TABLE_NAME.fullmatch(path.name):
            yield from read_report_table(path, options)
            continue
        try:
            yield _structured(header) if header.is_dicom else _text_file(path)
        except (RecapError, ValueError) as error:
            yield Exclusion(header.path, "report file unreadable", str(error))


def _structured(header: Header) -> Version:
    return Version(
        origin=header.path,
        accessions=(header.accession,) if header.accession else (),
        study_uid=header.study_uid,
        patient_id=header.patient.id,
        text=with_plain_headers(read_report_text(Path(header.path), headed=True)),
        # Many systems never mark a report as verified, so one that is not still serves.
        status=Status.CORRECTED if header.verified else Status.FINAL,
        number=(0, header.written),
        identifiers=header.identifiers,
    )


def _text_file(path: Path) -> Version:
    text = with_plain_newlines(read_text(path, max_bytes=_MAX_BYTES))
    if "\0" in text.rstrip("\0\n") or text.startswith(("%PDF-", "MSH|")):
        raise ValueError("it is neither plain text nor RTF")
    status, text = stated_status(with_plain_headers(plain_text([text])))
    name = _TEXT.fullmatch(path.name)
    named = parse_status(name["status"] or "") if name else Status.UNKNOWN
    key = name["key"] if name and named else path.stem
    return Version(
        origin=str(path),
        accessions=() if _UID.fullmatch(key) else (key,),
        study_uid=key if _UID.fullmatch(key) else "",
        text=text,
        status=named or status,
        number=(int(name["number"]), "") if name and named and name["number"] else None,
    )
