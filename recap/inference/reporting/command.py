"""Chooses between one study and a batch, and writes the one study's draft."""

import json
import sys
from pathlib import Path

from recap.core.console import note, warn
from recap.core.errors import RecapError
from recap.core.files import digest_file
from recap.core.settings.stored import SETTINGS_FILE
from recap.dicom.studies import DicomStudy
from recap.inference.intake.from_folder import read_completed, read_found
from recap.inference.intake.request import Request
from recap.inference.intake.single import read_request
from recap.inference.intake.study_index import StudyIndex, index_studies
from recap.inference.reporting.batch import draft_all, error_lines
from recap.inference.reporting.outputs import DraftFolder, Outputs, earlier_drafts
from recap.inference.reporting.request import ReportRequest

_FAULTS_SHOWN = 5


def run(request: ReportRequest) -> None:
    """Draft the study that the files are plainly about, or else each of them."""
    drafts = earlier_drafts(request.out) if request.out else []
    index = index_studies(request.paths, leave_out=[*request.prior_files, *drafts])
    outputs = Outputs(
        [*index.inputs, *request.paths, *request.prior_files, *_model_files(request.model)], request.overwrite
    )
    if request.out and not request.out_is_folder:
        outputs.protect(request.out)
    has_folder = any(path.is_dir() for path in request.paths)
    if not has_folder and _is_one_study(index):
        images = [request.prior_image] if request.prior_image else []
        inputs = read_request(
            request.paths, prior_images=images, prior_report=request.prior_report, force=request.force
        )
        _write_draft(request, inputs, outputs, request.out_is_folder)
        return
    if index.skipped:
        note(f"Passed over: {'; '.join(f'{what} ({count:,})' for what, count in index.skipped.items())}.")
    if not index.studies:
        cause = next(iter(index.faults.values()), "Name a folder of DICOM, PNG or JPEG files.")
        raise RecapError(f"There is no chest radiograph in {', '.join(map(str, request.paths[:3]))}. {cause}")
    to_folder = request.out_is_folder or bool(
        request.out and request.kind not in (None, "json") and not request.out.suffix
    )
    if (study := _chosen_study(request, index)) is None:
        draft_all(request, index, outputs, to_folder)
        return
    if fault := index.fault_after(study):
        if not (request.kind or request.out or request.names_one_study):
            for line in error_lines(index):
                print(json.dumps(line))
        raise RecapError(
            f"The latest study cannot be drafted, since it may be in a file that cannot be used. {fault} To draft "
            "another study, name its files."
        )
    for fault in list(index.faults.values())[:_FAULTS_SHOWN]:
        warn(fault)
    if len(index.faults) > _FAULTS_SHOWN:
        warn(f"{len(index.faults) - _FAULTS_SHOWN:,} more files cannot be used; --format json lists them.")
    if len(index.studies) > 1:
        note(f"Drafting the latest of the patient's {len(index.studies):,} studies.")
    if request.prior_files:
        inputs = read_completed(index, study, request.prior_image, request.prior_report, force=request.force)
    else:
        inputs = read_found(index, study, priors=max(1, request.pipeline.capabilities.priors), force=request.force)
    _write_draft(request, inputs, outputs, to_folder)


def _model_files(model: str) -> list[Path]:
    folder = Path(model).expanduser()
    folder = folder / "model" if (folder / "model").is_dir() else folder
    return list(folder.rglob("*")) if (folder / SETTINGS_FILE).is_file() else []


def _is_one_study(index: StudyIndex) -> bool:
    """Of named files. Without UIDs to part them, they are one study's views."""
    reported = any(study.reports for study in index.histories)
    return not (reported and index.studies) and len({study.header.study_uid for study in index.studies} - {""}) < 2


def _chosen_study(request: ReportRequest, index: StudyIndex) -> DicomStudy | None:
    """None if every study is to be drafted."""
    if not request.names_one_study:
        return None if request.kind == "json" else index.awaiting_report()
    if (latest := index.latest_of_one_patient()) is None:
        raise RecapError(
            f"A named prior, an indication or a correction applies to one study, but here are {len(index.studies):,}, "
            "and their headers do not show one patient's dated history. Name the current study's files, and give its "
            "prior with --prior-image."
        )
    return latest


def _write_draft(request: ReportRequest, inputs: Request, outputs: Outputs, to_folder: bool) -> None:
    source = digest_file(inputs.image.path)
    if request.out and not to_folder:
        outputs.output(request.out, source).check()
    draft, inputs = request.draft(inputs)
    for warning in draft.warnings:
        warn(warning)
    if inputs.priors and (days := inputs.priors[0].days_before) is not None:
        note(f"The prior study is {days:,.1f} days earlier.".replace(".0 ", " "))
    contents = request.export(request.kind or ("json" if request.explain else "text"), draft, inputs)
    if request.out is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(next(iter(contents.values())))
        sys.stdout.buffer.flush()
        if len(contents) > 1:
            warn("The SR refers to Secondary Captures of the images, which only --out FILE.dcm writes.")
    elif to_folder:
        folder = DraftFolder(request.out, outputs)
        written = folder.write(inputs.image.header, source, contents)
        folder.journal.add({"source": source, "written": written})
        print(*written, sep="\n")
    else:
        for companion in outputs.write(request.out, source, contents)[1:]:
            note(f"{companion}: an image that the SR refers to.")
