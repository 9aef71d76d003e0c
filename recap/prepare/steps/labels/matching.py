"""Gives each study its row of a label file: by id, else by image path, else by report text. Never by row order."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from recap.core.console import warn
from recap.core.errors import RecapError, some_of
from recap.prepare.records import Record
from recap.prepare.steps.labels.table import LabelTable

_ID_COLUMNS = ("id", "dicomid", "studyid")
_PATH_COLUMNS = ("path", "pathtoimage", "imagepath", "image")
_PATH_DEPTH = 3  # Patient, study and view. Copies of a data set differ in the folders above, and in the extension.
_EXTENSION = re.compile(r"\.(?:png|jpe?g|dcm|dicom)$", re.IGNORECASE)
_MIMIC_STUDY = re.compile(r"^s(?=\d{8}$)")
_SECTIONS = ("findings", "impression")
_SECTION_IN_NAME = re.compile(r"(?<![a-z])(findings|impression|report(?=_fixed))s?(?![a-z])")


@dataclass(frozen=True)
class _Join:
    column: str
    normalise: Callable[[str], str]  # Applied to cells and to a record's keys alike.
    keys: Callable[[Record], Sequence[str]]
    section: str | None = None  # Of a join on text.


def match_labels(
    table: LabelTable, records: Collection[Record], *, sections: str
) -> tuple[dict[str, Mapping[str, int]], str | None]:
    """The labels by record id, and the section that they appear to describe if it is not the target, `sections`."""
    path = table.path
    if not records:
        return {}, None
    by_text = _text_join(table, records, sections)
    for join in filter(None, [*_name_joins(table), by_text]):
        if labels := _apply(join, table, records):
            if by_text and by_text.section != sections:
                raise RecapError(
                    f"{path} holds and labels the {by_text.section} of each report, but the target is the {sections}. "
                    f"Give --sections {by_text.section}, or leave --labels out to have the target itself labelled."
                )
            described = None if by_text or sections == "none" else _described_section(table)
            if described in (None, sections):
                return labels, None
            warn(
                f"The labels in {path} appear to describe the {described}, but the target is the {sections}. "
                "Every score's signature will say so. Leave --labels out to have the target itself labelled."
            )
            return labels, described
    ids = next((table.columns[join.column] for join in _name_joins(table)), None)
    found = (
        "It has no column id, study_id or Path, and no column of text matches half of the reports"
        if ids is None
        else f"Its ids: {some_of(ids, 2) or 'none'}. The studies' ids: {some_of((r.id for r in records), 2)}"
    )
    raise RecapError(
        f"{path} labels none of the studies. {found}. Name the labels of this data set, or leave --labels out."
    )


def _name_joins(table: LabelTable) -> Iterator[_Join]:
    for column in _ID_COLUMNS:
        if column in table.columns:
            yield _Join(column, lambda name: _MIMIC_STUDY.sub("", name), _study_ids if column == "studyid" else _ids)
    for column in _PATH_COLUMNS:
        if column in table.columns:
            yield _path_join(table, column)


def _ids(record: Record) -> Sequence[str]:
    """RECAP's id2tag.csv names MIMIC's images, whatever our unit is."""
    return [record.id, record.study_id or "", *(_path_end(image.path, 1) for image in record.images)]


def _study_ids(record: Record) -> Sequence[str]:
    return [record.study_id or record.extra.get("study_id") or record.id]


def _path_end(path: str, depth: int) -> str:
    return _EXTENSION.sub("", "/".join(path.replace("\\", "/").split("/")[-depth:]))


def _path_join(table: LabelTable, column: str) -> _Join:
    depths = (len(re.split(r"[/\\]", cell.lstrip("./\\"))) for cell in table.columns[column] if cell)
    depth = min(_PATH_DEPTH, min(depths, default=1))
    return _Join(column, lambda path: _path_end(path, depth), lambda record: [image.path for image in record.images])


def _text_key(text: str) -> str:
    """Labellers change case and spacing, and quotes come and go."""
    return "".join(text.casefold().split()).strip("\"'")


def _text_join(table: LabelTable, records: Collection[Record], target: str) -> _Join | None:
    """Any two data sets share a few stock reports, so half of the distinct texts on one side must match."""
    prose = [column for column, cells in table.columns.items() if any(" " in cell for cell in cells[:100])]
    cells = {column: set(map(_text_key, table.columns[column])) - {""} for column in prose}
    for section in dict.fromkeys((target, *_SECTIONS)) if prose else ():

        def text(record: Record, section: str = section) -> Sequence[str]:
            return [record.report if section == target else record.sections.get(section, "")]

        texts = {_text_key(text(record)[0]) for record in records} - {""}
        column = max(prose, key=lambda column: len(cells[column] & texts))
        if 2 * len(cells[column] & texts) >= min(len(cells[column]), len(texts)) > 0:
            return _Join(column, _text_key, text, section)
    return None


def _apply(join: _Join, table: LabelTable, records: Collection[Record]) -> dict[str, Mapping[str, int]]:
    """Empty if the column names none of the records. Otherwise it must name its rows without doubt."""
    keys = list(map(join.normalise, table.columns[join.column]))
    by_key = dict(zip(reversed(keys), reversed(table.labels), strict=True))
    by_key.pop("", None)
    matched = {}
    for record in records:
        if key := next((key for key in map(join.normalise, join.keys(record)) if key in by_key), None):
            matched[record.id] = by_key[key]
    for line, key, labels in zip(table.lines, keys, table.labels, strict=True) if matched else ():
        if not key and not join.section:
            raise RecapError(f"{table.path}, line {line}: the id is empty. Fill it in, or remove the row.")
        if key and by_key[key] != labels:
            what = "the same report" if join.section else key
            earlier = table.lines[keys.index(key)]
            raise RecapError(f"{table.path}, line {line}: {what} has other labels on line {earlier}. Keep one row.")
    return matched


def _described_section(table: LabelTable) -> str | None:
    """From the file's name, as CheXpert Plus gives it, or from the layout of MIMIC's and CheXpert's own files."""
    if named := _SECTION_IN_NAME.findall(table.path.name.lower()):
        return "+".join(named).replace("report", "whole report")
    columns = table.columns.keys()
    is_mimic = columns == {"subjectid", "studyid"} or table.path.name.startswith("mimic-cxr-")
    return "impression" if is_mimic or columns >= {"path", "frontallateral"} else None
