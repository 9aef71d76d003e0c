"""MIMIC-ABN: the abnormal sentences of MIMIC-CXR's reports, under the official split, as RECAP uses it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from recap.core.errors import RecapError
from recap.core.files import read_json
from recap.core.studies.corpus import Exclusion
from recap.core.tabular.cells import json_fields, json_id, parse_split
from recap.prepare.mimic import scene_graphs
from recap.prepare.mimic.discovery import find_files
from recap.prepare.mimic.release import Exam, Release, release_near
from recap.prepare.mimic.reports import Report, find_reports, read_reports
from recap.prepare.mimic.samples import record_of, samples_of
from recap.prepare.options import ReaderOptions
from recap.prepare.records import Record, Source
from recap.prepare.steps.history import link_priors
from recap.prepare.steps.screening import text_as_prior

ACCEPTS = frozenset({"images", "reports", "scene_graphs", "unit"})

_SHAPE = '{"train": [{"id": "ID", "report": "TEXT", "image_path": ["files/p10/p10000000/s50000000/ID.dcm"]}], ...}'


def read(source: Path, options: ReaderOptions) -> Source:
    graphs = options.scene_graphs and scene_graphs.find_scene_graphs(options.scene_graphs)
    path = find_annotation(source)
    release = release_near(path, options.images, needs_tables=True)
    reports_path = find_reports(options.reports, release.folder, path.parent)
    unit = options.unit or "image"
    entries: list[Record | Exclusion] = []
    for origin, row in _rows(path):
        entries += _samples(row, origin, release, unit)
    entries = _in_r2gen(entries, path, release, reports_path)
    samples = [entry for entry in entries if isinstance(entry, Record)]
    entries.sort(key=lambda entry: entry.id)
    history = list(_other_studies(samples, release, reports_path, unit, findings_only=bool(graphs)))
    if graphs:
        entries += scene_graphs.link_by_scene_graphs(graphs, release, samples + history)
    else:
        link_priors(samples + history, (), by="time")  # Only to learn which are needed: the builder links again.
    needed = {record.prior_id for record in samples}
    return Source(
        format="mimic-abn",
        path=path,
        image_folder=release.image_folder,
        records=[*entries, *(record for record in history if record.id in needed)],
        sections="abnormal findings",
        unit=unit,
        priors=scene_graphs.PRIORS if graphs else "time",
        notes=release.notes,
    )


def find_annotation(source: Path) -> Path:
    if found := find_files(source, "cluster_annotation.json") or find_files(source, "*annotation.json"):
        return found[0]
    raise RecapError(f"There is no cluster_annotation.json at {source}. MIMIC-ABN comes from github.com/zzxslp/WCL.")


def _in_r2gen(
    entries: list[Record | Exclusion], path: Path, release: Release, reports: Path
) -> list[Record | Exclusion]:
    """RECAP keeps only what R2Gen's annotation also has. Without that file, it is the reports with findings."""
    records = [entry for entry in entries if isinstance(entry, Record)]
    if (annotation := path.with_name("annotation.json")) != path and annotation.is_file():
        listed = {json_id(json_fields(row).get("id")) for _, row in _rows(annotation)}
        listed |= {release.by_image[image].id for image in listed if image in release.by_image}
        reason = "not in R2Gen's annotation"
    else:
        parsed = read_reports(reports, {record.study_id or "" for record in records}, ("findings",), Counter())
        listed = {record.id for record in records if parsed[record.study_id or ""].target}
        reason = "not in R2Gen's annotation, as it has no findings section"
    return [
        Exclusion(entry.id, reason, entry.origin) if isinstance(entry, Record) and entry.id not in listed else entry
        for entry in entries
    ]


def _other_studies(
    samples: list[Record], release: Release, reports_path: Path, unit: str, *, findings_only: bool
) -> Iterator[Record]:
    """The patients' studies that MIMIC-ABN leaves out can still be priors, with their whole findings."""
    patients, listed = {record.patient_id for record in samples}, {record.study_id for record in samples}
    others = {exam.id: exam for exam in release.exams.values() if exam.patient_id in patients and exam.id not in listed}
    reports = read_reports(reports_path, others, ("findings",), Counter())
    for exam in others.values():
        record = record_of(
            exam, reports[exam.id], next(iter(exam.images)) if unit == "image" else None, prior_only=True
        )
        if text := record.report if findings_only else text_as_prior(record):
            record.report = text
            yield record


def _rows(path: Path) -> Iterator[tuple[str, object]]:
    content = read_json(path)
    splits = {name: rows for name, rows in content.items() if parse_split(name)} if isinstance(content, dict) else {}
    if not splits or not all(isinstance(rows, list) for rows in splits.values()):
        raise RecapError(f"{path} is not MIMIC-ABN's annotation. It should look like {_SHAPE}.")
    for name, rows in sorted(splits.items()):
        yield from ((f"{path.name}, {name} row {number}", row) for number, row in enumerate(rows, 1))


def _samples(row: object, origin: str, release: Release, unit: str) -> Iterator[Record | Exclusion]:
    fields = json_fields(row)
    row_id, text, paths = json_id(fields.get("id")), fields.get("report"), fields.get("imagepath") or []
    paths = [paths] if isinstance(paths, str) else paths
    if not isinstance(text, str) or not isinstance(paths, list) or not (paths or row_id):
        yield Exclusion(row_id or origin, "bad row", f"{origin}: it needs a report, and an image_path or an id")
        return
    report = Report(text, {"abnormal findings": text})
    if not paths and (named := release.exams.get(row_id.removeprefix("s"))):
        yield from samples_of(named, report, unit)
        return
    exams: dict[str, Exam] = {}
    for name in dict.fromkeys(map(str, paths or [row_id])):
        if (dicom_id := release.image_id(name)) is None:
            yield Exclusion(row_id or origin, "image not in the release", f"{origin}: {name[-100:]}")
        elif unit == "image":
            yield record_of(release.by_image[dicom_id], report, dicom_id)
        else:
            exams[release.by_image[dicom_id].id] = release.by_image[dicom_id]
    yield from (record_of(exam, report) for exam in exams.values())
