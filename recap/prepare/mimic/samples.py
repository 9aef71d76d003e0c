"""From the release's studies to the builder's records."""

from collections.abc import Iterator

from recap.core.studies.corpus import Exclusion
from recap.core.studies.timeline import is_before
from recap.prepare.mimic.release import Exam
from recap.prepare.mimic.reports import Report
from recap.prepare.records import Record


def record_of(exam: Exam, report: Report, dicom_id: str | None = None, *, prior_only: bool = False) -> Record:
    """One image of the study, under its DICOM id, or else the whole study, under its own."""
    return Record(
        id=dicom_id or exam.id,
        origin=exam.origin,
        split=exam.split,
        images=(exam.images[dicom_id],) if dicom_id else tuple(exam.images.values()),
        report=report.target,
        patient_id=exam.patient_id,
        study_id=exam.id,
        sections=report.sections,
        time=exam.time,
        prior_only=prior_only,
        extra={"study_id": exam.id, **exam.columns.get(dicom_id or next(iter(exam.images)), {})},
    )


def samples_of(exam: Exam, report: Report, unit: str, *, reserve: bool = False) -> Iterator[Record | Exclusion]:
    """With `reserve`, a study that lacks the target goes to the builder, which may keep it as a prior."""
    for dicom_id in exam.images if unit == "image" else (None,):
        if report.fault and not (reserve and report.sections):
            yield Exclusion(dicom_id or exam.id, *report.fault)
            continue
        record = record_of(exam, report, dicom_id)
        if report.fault:
            record.origin = f"{report.fault[1]} has {report.fault[0]}"
        yield record


def pair_fault(current: Exam, prior: Exam) -> str | None:
    """Why the release rules out a pair that another source states."""
    if prior.patient_id != current.patient_id:
        return "prior of another patient"
    if prior is current:
        return "prior is the study itself"
    return "prior is a later study" if is_before(current.time, prior.time) else None
