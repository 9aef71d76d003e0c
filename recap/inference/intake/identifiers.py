"""What ties a JSON line to its study: files and ids, and never a name."""

from typing import Any

from recap.dicom.header import Header
from recap.inference.intake.request import SourcePrior


def identify(header: Header) -> dict[str, Any]:
    return {
        "file": header.path,
        "patient_id": header.patient.id or None,
        "study_uid": header.study_uid or None,
        "accession": header.accession or None,
        "time": header.time or None,
    }


def identify_prior(prior: SourcePrior) -> dict[str, Any]:
    return {
        "file": prior.image and str(prior.image.path),
        "report_file": prior.report_path and str(prior.report_path),
        "study_uid": prior.image.facts.study_uid or None if prior.image else None,
        "days_before": prior.days_before,
    }
