"""Drafts every study, with a JSON line each. A later run redoes only those whose inputs changed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.files import content_digests, digest
from recap.dicom.header import Header
from recap.dicom.studies import DicomStudy
from recap.inference.intake.from_folder import read_found
from recap.inference.intake.request import SourcePrior
from recap.inference.intake.study_index import StudyIndex
from recap.inference.reporting.outputs import DraftFolder, Journal, Line, Outputs
from recap.inference.reporting.request import ReportRequest


def draft_all(request: ReportRequest, index: StudyIndex, outputs: Outputs, to_folder: bool) -> None:
    if request.kind not in (None, "json") and not to_folder:
        raise RecapError(
            f"Here are {len(index.studies):,} studies, and the {request.kind} format takes a file for each. Give --out "
            "FOLDER/; or, to draft only a patient's latest study, give --prior-report."
        )
    folder = DraftFolder(request.out, outputs) if request.out and to_folder else None
    journal = folder.journal if folder else None
    if request.out and not folder:
        places = sorted(str(path.resolve()) for path in request.paths)
        journal = Journal(outputs.gate(request.out, f"drafts of {places}"))
    depth, drafted, kept = max(1, request.pipeline.capabilities.priors), 0, 0

    def emit(line: Line) -> None:
        if journal:
            journal.add(line)
        if folder or not journal:
            print(json.dumps(line), flush=True)

    for line in error_lines(index):
        emit(line)
    with progress("Drafting", len(index.studies)) as advance:
        for study in index.studies:
            digests = _digests(request, index, study, depth)
            finished = journal.finished(digests["fingerprint"]) if journal else None
            if finished and (folder is None or folder.holds(finished)):
                line, kept = finished, kept + 1
            else:
                line = _line(study.header, _drafted(request, index, study, depth, folder, digests))
            emit(line)
            drafted += "error" not in line
            advance()
    if journal:
        journal.close()
    errors = len(index.faults) + len(index.studies) - drafted
    if not drafted:
        raise RecapError("No study could be drafted. Each JSON line says why.")
    earlier = f", {kept:,} of them in an earlier run" if kept else ""
    note(f"Drafted {drafted:,} of {len(index.studies):,} studies{earlier}. Lines with an error: {errors:,}.")


def _digests(request: ReportRequest, index: StudyIndex, study: DicomStudy, depth: int) -> dict[str, str]:
    """Hashes by which a later run knows the study's image, and all that its draft was made from."""
    priors, warning = index.priors_of(study, depth)
    files = [header.path for header in study.images]
    files += [header.path for prior in priors for header in (*prior.images[:1], *prior.reports)]
    contents = content_digests(list(map(Path, files)))
    return {"source": contents[0], "fingerprint": digest([request.fingerprint, files, contents, warning])}


def _drafted(
    request: ReportRequest,
    index: StudyIndex,
    study: DicomStudy,
    depth: int,
    folder: DraftFolder | None,
    digests: dict[str, str],
) -> Line:
    try:
        draft, inputs = request.draft(read_found(index, study, priors=depth, force=request.force))
        line = {"priors": [_prior_fields(prior) for prior in inputs.priors], **draft.as_dict(), **digests}
        if folder:
            contents = request.export(request.kind or "json", draft, inputs)
            line |= {"explanation": None, "written": folder.write(study.header, digests["source"], contents)}
    except RecapError as error:
        return {"error": str(error)}
    return line


def error_lines(index: StudyIndex) -> list[Line]:
    return [_line(Header(path=str(path)), {"error": fault}) for path, fault in index.faults.items()]


def _line(header: Header, content: Mapping[str, Any]) -> Line:
    """Files and ids tie a line to its study, and never a name."""
    return {
        "format_version": 1,
        "file": header.path,
        "patient_id": header.patient.id or None,
        "study_uid": header.study_uid or None,
        "accession": header.accession or None,
        "time": header.time or None,
        **content,
    }


def _prior_fields(prior: SourcePrior) -> dict[str, Any]:
    return {
        "file": prior.image and str(prior.image.path),
        "report_file": prior.report_path and str(prior.report_path),
        "study_uid": prior.image.header.study_uid or None if prior.image else None,
        "days_before": prior.days_before,
    }
