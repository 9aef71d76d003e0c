"""Longitudinal-MIMIC: each study with findings that follows another, from the official files or the authors' JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from recap.core.errors import RecapError
from recap.core.studies.corpus import Exclusion
from recap.core.studies.timeline import is_before
from recap.core.tabular.cells import json_fields, parse_split
from recap.prepare.mimic.discovery import find_files, folders_below
from recap.prepare.mimic.release import Exam, Release, find_table, read_release, release_near
from recap.prepare.mimic.reports import Report, find_reports, read_reports
from recap.prepare.mimic.samples import pair_fault, record_of
from recap.prepare.mimic.streams import json_entries
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source

ACCEPTS = frozenset({"images", "reports"})

_PATTERN = "mimic-context*.json"
_SPLIT = re.compile("train|val|test")
_OFFICIAL = "Name the MIMIC-CXR-JPG download as SOURCE, and the data set is built from the official files."


def read(source: Path, options: ReaderOptions) -> Source:
    files = find_files(source, _PATTERN) if source.is_dir() or source.suffix == ".json" else []
    if files:
        release = release_near(files[0], options.images, needs_tables=False)
        if options.reports:
            raise RecapError(f"{files[0]} holds its own reports. Leave --reports out.")
        entries = _stated_pairs(files, release)
    elif find_files(source, "test.json") and source.is_dir() and not find_table(folders_below(source), "metadata"):
        raise RecapError(f"{source} has no {_PATTERN}, and the published split files hold only paths. {_OFFICIAL}")
    else:
        release = read_release(source, options.images)
        entries = [*release.exclusions, *_official_pairs(release, find_reports(options.reports, release.folder))]
    return Source(
        format="longitudinal-mimic",
        path=source,
        image_folder=release.image_folder,
        records=entries,
        priors="file:mimic-context" if files else "time",
        notes=release.notes,
    )


def _official_pairs(release: Release, reports_path: Path) -> Iterator[Record | Exclusion]:
    """The builder links them by time. A patient's first study is only a prior."""
    reports = read_reports(reports_path, release.exams, ("findings",), release.notes)
    histories: dict[str, list[Exam]] = defaultdict(list)
    for exam in release.exams.values():
        if fault := reports[exam.id].fault or (None if exam.time else ("no date", exam.origin)):
            yield Exclusion(exam.id, *fault)
        else:
            histories[exam.patient_id].append(exam)
    for exams in histories.values():
        first = min(exam.time or "" for exam in exams)
        follow_ups = {exam.id for exam in exams if is_before(first, exam.time)}
        for exam in exams:
            if follow_ups:
                yield record_of(exam, reports[exam.id], prior_only=exam.id not in follow_ups)
            else:
                yield Exclusion(exam.id, "patient has one visit with findings", exam.origin)


def _stated_pairs(files: list[Path], release: Release) -> list[Record | Exclusion]:
    samples: dict[str, Record] = {}
    priors: dict[str, Record] = {}
    exclusions: list[Exclusion] = []
    for origin, split, fields in _rows(files, release):
        pair = _pair(fields, origin, split, release)
        if isinstance(pair, Exclusion):
            exclusions.append(pair)
        elif samples.setdefault(pair[0].id, pair[0]) is pair[0]:
            priors.setdefault(pair[1].id, pair[1])
        else:
            exclusions.append(Exclusion(pair[0].id, "duplicate id", f"{origin}; kept {samples[pair[0].id].origin}"))
    if not release.has_tables:
        release.notes["pairs whose order is unchecked, since the release's tables were not found"] = len(samples)
    return [*samples.values(), *(prior for prior in priors.values() if prior.id not in samples), *exclusions]


def _rows(files: list[Path], release: Release) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    """The authors' program appends to its files, so each further run of it repeats every row."""
    for path in files:
        seen, named = set(), _SPLIT.search(path.name)
        for key, row in json_entries(path):
            if isinstance(row, list):
                raise RecapError(
                    f"{path} holds lists, not pairs: the published split files have only paths. {_OFFICIAL}"
                )
            fields = json_fields(row)
            content = hash(str([key, *map(fields.get, ("imagepath", "report", "contextimage", "contextreport"))]))
            if content in seen:
                release.notes["rows repeated in an appended copy, read once"] += 1
            else:
                seen.add(content)
                split = named[0] if named else parse_split(str(fields.get("split")))
                yield f"{path.name}, row {key}", split, fields


def _pair(
    fields: dict[str, Any], origin: str, split: str | None, release: Release
) -> tuple[Record, Record] | Exclusion:
    records = []
    for image_field, report_field in (("imagepath", "report"), ("contextimage", "contextreport")):
        paths, text = fields.get(image_field), fields.get(report_field)
        name = paths[0] if isinstance(paths, list) and paths else paths
        if not isinstance(name, str) or not isinstance(text, str):
            return Exclusion(origin, "bad row", "it needs image_path, report, context_image and context_report")
        if (dicom_id := release.image_id(name)) is None:
            return Exclusion(origin, "image not in the release", name[-100:])
        record = record_of(release.by_image[dicom_id], Report(text, {"findings": text}), dicom_id)
        record.origin, record.split = origin, record.split or split
        records.append(record)
    current, prior = records
    if fault := pair_fault(release.by_image[current.id], release.by_image[prior.id]):
        return Exclusion(current.id, fault, f"{origin}: prior {prior.id}")
    current.prior_id, prior.prior_only = prior.id, True
    return current, prior
