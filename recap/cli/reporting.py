"""What `recap report` does with its options: one study's draft, or a line for each of many."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recap.core.console import note, progress, warn
from recap.core.errors import RecapError
from recap.core.files import content_digests, digest, digest_file
from recap.core.settings.stored import SETTINGS_FILE
from recap.dicom.header import Header
from recap.dicom.studies import DicomStudy
from recap.inference.draft import Draft
from recap.inference.exports import export
from recap.inference.intake.found import read_completed, read_found
from recap.inference.intake.identifiers import identify, identify_prior
from recap.inference.intake.journal import Journal, Line
from recap.inference.intake.outputs import DraftFolder, Outputs, earlier_drafts
from recap.inference.intake.request import Request
from recap.inference.intake.single import read_request
from recap.inference.intake.survey import Survey, survey_files
from recap.inference.pipeline import Pipeline
from recap.models.hub import locate_model, model_name

_FAULTS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Order:
    """The command's options."""

    model: str
    trust_code: bool
    labeller: str | None
    operating_point: str | None
    force: bool
    overwrite: bool
    paths: Sequence[Path]
    prior_image: Path | None
    prior_report: Path | None
    kind: str | None  # None if the user chose no format.
    out: Path | None
    out_is_folder: bool
    observations: Mapping[str, str] | None
    progressions: Sequence[str] | Mapping[str, str] | None
    explain: bool

    @cached_property
    def pipeline(self) -> Pipeline:
        return Pipeline.from_pretrained(
            self.model, trust_code=self.trust_code, labeller=self.labeller, operating_point=self.operating_point
        )

    @cached_property
    def fingerprint(self) -> str:
        """Of all that a batch's drafts depend on, but their studies."""
        files = sorted(path for path in locate_model(self.model).rglob("*") if path.suffix in (".json", ".safetensors"))
        options = [self.kind or "json", self.explain, self.labeller, model_name(self.model), version("recap-cxr")]
        return digest([content_digests(files), options, self.operating_point, self.force])

    @property
    def prior_files(self) -> list[Path]:
        return [path for path in (self.prior_image, self.prior_report) if path is not None]

    @property
    def names_one_study(self) -> bool:
        return bool(self.prior_files or self.observations or self.progressions)

    def draft(self, request: Request) -> tuple[Draft, Request]:
        """Also the part of the request that the model read."""
        read = self.pipeline.as_read(request)
        corrections: dict[str, Any] = {"observations": self.observations, "progressions": self.progressions}
        return self.pipeline.draft(read, **corrections, explain=self.explain), read

    def export(self, kind: str, draft: Draft, request: Request) -> dict[str, bytes]:
        return export(kind, draft, request, model_name=model_name(self.model))


def fulfil(order: Order) -> None:
    drafts = earlier_drafts(order.out) if order.out else []
    survey = survey_files(order.paths, leave_out=[*order.prior_files, *drafts])
    outputs = Outputs([*survey.inputs, *order.paths, *order.prior_files, *_model_files(order.model)], order.overwrite)
    if order.out and not order.out_is_folder:
        outputs.protect(order.out)
    has_folder = any(path.is_dir() for path in order.paths)
    if not has_folder and _is_one_study(survey):
        images = [order.prior_image] if order.prior_image else []
        request = read_request(order.paths, prior_images=images, prior_report=order.prior_report, force=order.force)
        _deliver(order, request, outputs, order.out_is_folder)
        return
    if survey.passed_over:
        note(f"Passed over: {'; '.join(f'{what} ({count:,})' for what, count in survey.passed_over.items())}.")
    if not survey.studies:
        cause = next(iter(survey.faults.values()), "Name a folder of DICOM, PNG or JPEG files.")
        raise RecapError(f"There is no chest radiograph in {', '.join(map(str, order.paths[:3]))}. {cause}")
    to_folder = order.out_is_folder or bool(order.out and order.kind not in (None, "json") and not order.out.suffix)
    if (study := _chosen_study(order, survey)) is None:
        _deliver_each(order, survey, outputs, to_folder)
        return
    if fault := survey.fault_after(study):
        if not (order.kind or order.out or order.names_one_study):
            for line in _fault_lines(survey):
                print(json.dumps(line))
        raise RecapError(
            f"The latest study cannot be drafted, since it may be in a file that cannot be used. {fault} To draft "
            "another study, name its files."
        )
    for fault in list(survey.faults.values())[:_FAULTS_SHOWN]:
        warn(fault)
    if len(survey.faults) > _FAULTS_SHOWN:
        warn(f"{len(survey.faults) - _FAULTS_SHOWN:,} more files cannot be used; --format json lists them.")
    if len(survey.studies) > 1:
        note(f"Drafting the latest of the patient's {len(survey.studies):,} studies.")
    if order.prior_files:
        request = read_completed(survey, study, order.prior_image, order.prior_report, force=order.force)
    else:
        request = read_found(survey, study, priors=max(1, order.pipeline.capabilities.priors), force=order.force)
    _deliver(order, request, outputs, to_folder)


def _model_files(model: str) -> list[Path]:
    folder = Path(model).expanduser()
    folder = folder / "model" if (folder / "model").is_dir() else folder
    return list(folder.rglob("*")) if (folder / SETTINGS_FILE).is_file() else []


def _is_one_study(survey: Survey) -> bool:
    """Of named files. Without UIDs to part them, they are one study's views."""
    reported = any(study.reports for study in survey.histories)
    return not (reported and survey.studies) and len({study.header.study_uid for study in survey.studies} - {""}) < 2


def _chosen_study(order: Order, survey: Survey) -> DicomStudy | None:
    """None if every study is to be drafted."""
    if not order.names_one_study:
        return None if order.kind == "json" else survey.awaiting_report()
    if (latest := survey.latest_of_one_patient()) is None:
        raise RecapError(
            f"A named prior or a correction applies to one study, but here are {len(survey.studies):,}, and their "
            "headers do not show one patient's dated history. Name the current study's files, and give its prior "
            "with --prior-image."
        )
    return latest


def _deliver(order: Order, request: Request, outputs: Outputs, to_folder: bool) -> None:
    source = digest_file(request.image.path)
    if order.out and not to_folder:
        outputs.output(order.out, source).check()
    draft, request = order.draft(request)
    for warning in draft.warnings:
        warn(warning)
    if request.priors and (days := request.priors[0].days_before) is not None:
        note(f"The prior study is {days:,.1f} days earlier.".replace(".0 ", " "))
    contents = order.export(order.kind or ("json" if order.explain else "text"), draft, request)
    if order.out is None:
        sys.stdout.flush()
        sys.stdout.buffer.write(next(iter(contents.values())))
        sys.stdout.buffer.flush()
        if len(contents) > 1:
            warn("The SR refers to Secondary Captures of the images, which only --out FILE.dcm writes.")
    elif to_folder:
        folder = DraftFolder(order.out, outputs)
        written = folder.write(request.image.facts, source, contents)
        folder.journal.add({"source": source, "written": written})
        print(*written, sep="\n")
    else:
        for companion in outputs.write(order.out, source, contents)[1:]:
            note(f"{companion}: an image that the SR refers to.")


def _deliver_each(order: Order, survey: Survey, outputs: Outputs, to_folder: bool) -> None:
    if order.kind not in (None, "json") and not to_folder:
        raise RecapError(
            f"Here are {len(survey.studies):,} studies, and the {order.kind} format takes a file for each. Give --out "
            "FOLDER/; or, to draft only a patient's latest study, give --prior-report."
        )
    folder = DraftFolder(order.out, outputs) if order.out and to_folder else None
    journal = folder.journal if folder else None
    if order.out and not folder:
        places = sorted(str(path.resolve()) for path in order.paths)
        journal = Journal(outputs.gate(order.out, f"drafts of {places}"))
    depth, drafted, kept = max(1, order.pipeline.capabilities.priors), 0, 0

    def emit(line: Line) -> None:
        if journal:
            journal.add(line)
        if folder or not journal:
            print(json.dumps(line), flush=True)

    for line in _fault_lines(survey):
        emit(line)
    with progress("Drafting", len(survey.studies)) as advance:
        for study in survey.studies:
            marks = _marks(order, survey, study, depth)
            finished = journal.finished(marks["fingerprint"]) if journal else None
            if finished and (folder is None or folder.holds(finished)):
                line, kept = finished, kept + 1
            else:
                line = _line(study.header, _drafted(order, survey, study, depth, folder, marks))
            emit(line)
            drafted += "error" not in line
            advance()
    if journal:
        journal.close()
    errors = len(survey.faults) + len(survey.studies) - drafted
    if not drafted:
        raise RecapError("No study could be drafted. Each JSON line says why.")
    earlier = f", {kept:,} of them in an earlier run" if kept else ""
    note(f"Drafted {drafted:,} of {len(survey.studies):,} studies{earlier}. Lines with an error: {errors:,}.")


def _marks(order: Order, survey: Survey, study: DicomStudy, depth: int) -> dict[str, str]:
    """Hashes by which a later run knows the study's image, and all that its draft was made from."""
    priors, doubt = survey.priors_of(study, depth)
    files = [header.path for header in study.images]
    files += [header.path for prior in priors for header in (*prior.images[:1], *prior.reports)]
    contents = content_digests(list(map(Path, files)))
    return {"source": contents[0], "fingerprint": digest([order.fingerprint, files, contents, doubt])}


def _drafted(
    order: Order, survey: Survey, study: DicomStudy, depth: int, folder: DraftFolder | None, marks: dict[str, str]
) -> Line:
    try:
        draft, request = order.draft(read_found(survey, study, priors=depth, force=order.force))
        line = {"priors": [identify_prior(prior) for prior in request.priors], **draft.as_dict(), **marks}
        if folder:
            contents = order.export(order.kind or "json", draft, request)
            line |= {"explanation": None, "written": folder.write(study.header, marks["source"], contents)}
    except RecapError as error:
        return {"error": str(error)}
    return line


def _fault_lines(survey: Survey) -> list[Line]:
    return [_line(Header(path=str(path)), {"error": fault}) for path, fault in survey.faults.items()]


def _line(header: Header, content: Mapping[str, Any]) -> Line:
    return {"format_version": 1, **identify(header), **content}
