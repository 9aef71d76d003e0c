"""Drafts every study, in batches, with a JSON line each. A later run redoes only those whose inputs changed."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from recap.core.console import note, progress
from recap.core.errors import RecapError
from recap.core.files import content_digests, digest
from recap.dicom.header import Header
from recap.dicom.studies import DicomStudy
from recap.inference.draft import Draft
from recap.inference.intake.from_folder import read_found
from recap.inference.intake.request import Request, SourcePrior
from recap.inference.intake.study_index import StudyIndex
from recap.inference.reporting.outputs import DraftFolder, Journal, Line, Outputs
from recap.inference.reporting.request import ReportRequest

_Outcome = tuple[Draft, Request] | str  # A draft with what the model read, or why there is none.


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
    size = request.pipeline.batch_size

    def emit(line: Line) -> None:
        if journal:
            journal.add(line)
        if folder or not journal:
            print(json.dumps(line), flush=True)

    def finished(fingerprint: str) -> Line | None:
        line = journal.finished(fingerprint) if journal else None
        return line if line and (folder is None or folder.holds(line)) else None

    for line in error_lines(index):
        emit(line)
    with progress("Drafting", len(index.studies)) as advance:
        for start in range(0, len(index.studies), size):
            studies = index.studies[start : start + size]
            digests = [_digests(request, index, study, depth) for study in studies]
            done = [finished(each["fingerprint"]) for each in digests]
            pending = [study for study, old in zip(studies, done, strict=True) if old is None]
            outcomes = iter(_outcomes(request, index, pending, depth))
            kept += len(studies) - len(pending)
            for study, own, old in zip(studies, digests, done, strict=True):
                line = old or _line(study.header, _content(request, study, next(outcomes), folder, own))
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


def _outcomes(request: ReportRequest, index: StudyIndex, studies: Sequence[DicomStudy], depth: int) -> list[_Outcome]:
    def read(study: DicomStudy) -> Request | str:
        try:
            return request.pipeline.as_read(read_found(index, study, priors=depth, force=request.force))
        except RecapError as error:
            return str(error)

    def together(inputs: list[Request]) -> list[_Outcome]:
        try:
            return list(zip(request.pipeline.draft_batch(inputs, explain=request.explain), inputs, strict=True))
        except RecapError as error:  # One study's fault must not cost the others their drafts.
            return [outcome for each in inputs for outcome in together([each])] if inputs[1:] else [str(error)]

    found = list(map(read, studies))
    usable = [each for each in found if isinstance(each, Request)]
    drafts = iter(together(usable) if usable else ())
    return [each if isinstance(each, str) else next(drafts) for each in found]


def _content(
    request: ReportRequest, study: DicomStudy, outcome: _Outcome, folder: DraftFolder | None, digests: dict[str, str]
) -> Line:
    if isinstance(outcome, str):
        return {"error": outcome}
    draft, inputs = outcome
    try:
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
