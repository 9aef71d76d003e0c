"""What `recap report` does with its options: one study's draft, or a line for each of many."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from recap.core.console import note, progress, warn
from recap.core.dicom.header import Header
from recap.core.dicom.studies import DicomStudy
from recap.core.errors import RecapError
from recap.core.files import atomic_file
from recap.core.settings.stored import SETTINGS_FILE
from recap.draft import Draft
from recap.exports import export
from recap.hub import model_name
from recap.intake.drafting import as_read_by, draft_request
from recap.intake.found import read_completed, read_found
from recap.intake.identifiers import identify, identify_prior
from recap.intake.outputs import Outputs, earlier_drafts
from recap.intake.request import Request
from recap.intake.single import read_request
from recap.intake.sources import header_of
from recap.intake.survey import Survey, survey_files
from recap.pipeline import Pipeline

_FAULTS_SHOWN = 5


@dataclass(frozen=True, kw_only=True)
class Order:
    model: str
    trust_code: bool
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
        return Pipeline.from_pretrained(self.model, trust_code=self.trust_code)

    @property
    def prior_files(self) -> list[Path]:
        return [path for path in (self.prior_image, self.prior_report) if path is not None]

    def draft(self, request: Request) -> tuple[Draft, Request]:
        """Also the part of the request that the model read."""
        read = as_read_by(self.pipeline, request)
        corrections: dict[str, Any] = {"observations": self.observations, "progressions": self.progressions}
        return draft_request(self.pipeline, read, **corrections, explain=self.explain), read

    def export(self, kind: str, draft: Draft, request: Request) -> dict[str, bytes]:
        return export(kind, draft, request, model_name=model_name(self.model))


def fulfil(order: Order) -> None:
    drafts = earlier_drafts(order.out) if order.out else []
    survey = survey_files(order.paths, leave_out=[*order.prior_files, *drafts])
    outputs = Outputs([*survey.inputs, *order.paths, *order.prior_files, *_model_files(order.model)])
    if order.out and not order.out_is_folder:
        outputs.check(order.out)
    has_folder = any(path.is_dir() for path in order.paths)
    if not has_folder and _is_one_study(survey):
        images = [order.prior_image] if order.prior_image else []
        request = read_request(order.paths, prior_images=images, prior_report=order.prior_report)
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
    for fault in list(survey.faults.values())[:_FAULTS_SHOWN]:
        warn(fault)
    if len(survey.faults) > _FAULTS_SHOWN:
        warn(f"{len(survey.faults) - _FAULTS_SHOWN:,} more files cannot be used; --format json lists them.")
    if len(survey.studies) > 1:
        note(f"Drafting the latest of the patient's {len(survey.studies):,} studies.")
    if order.prior_files:
        request = read_completed(survey, study, order.prior_image, order.prior_report)
    else:
        request = read_found(survey, study, priors=max(1, order.pipeline.capabilities.priors))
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
    if not (order.prior_files or order.observations or order.progressions):
        return None if order.kind == "json" else survey.awaiting_report()
    if (latest := survey.latest_of_one_patient()) is None:
        raise RecapError(
            f"A named prior or a correction applies to one study, but here are {len(survey.studies):,}, and their "
            "headers do not show one patient's dated history. Name the current study's files, and give its prior "
            "with --prior-image."
        )
    if fault := survey.fault_after(latest):
        raise RecapError(f"The latest study cannot be drafted. {fault}")
    return latest


def _deliver(order: Order, request: Request, outputs: Outputs, to_folder: bool) -> None:
    draft, request = order.draft(request)
    for warning in request.warnings:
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
        print(*outputs.write_in(order.out, header_of(request.image.path), contents), sep="\n")
    else:
        for companion in outputs.write(order.out, contents)[1:]:
            note(f"{companion}: an image that the SR refers to.")


def _deliver_each(order: Order, survey: Survey, outputs: Outputs, to_folder: bool) -> None:
    if order.kind not in (None, "json") and not to_folder:
        raise RecapError(
            f"Here are {len(survey.studies):,} studies, and the {order.kind} format takes a file for each. Give --out "
            "FOLDER/; or, to draft only a patient's latest study, give --prior-report."
        )
    priors, drafted = max(1, order.pipeline.capabilities.priors), 0
    with _stream(None if to_folder else order.out) as lines, progress("Drafting", len(survey.studies)) as advance:
        for path, fault in survey.faults.items():
            _write_line(lines, Header(path=str(path)), {"error": fault})
        for study in survey.studies:
            try:
                draft, request = order.draft(read_found(survey, study, priors=priors))
                line = {"priors": [identify_prior(prior) for prior in request.priors], **draft.as_dict()}
                if order.out and to_folder:
                    contents = order.export(order.kind or "json", draft, request)
                    written = outputs.write_in(order.out, study.header, contents)
                    line |= {"explanation": None, "written": list(map(str, written))}
                drafted += 1
            except RecapError as error:
                line = {"error": str(error)}
            _write_line(lines, study.header, line)
            advance()
    errors = len(survey.faults) + len(survey.studies) - drafted
    if not drafted:
        raise RecapError("No study could be drafted. Each JSON line says why.")
    note(f"Drafted {drafted:,} of {len(survey.studies):,} studies. Lines with an error: {errors:,}.")


def _write_line(lines: TextIO, header: Header, content: Mapping[str, Any]) -> None:
    print(json.dumps({"format_version": 1, **identify(header), **content}), file=lines, flush=True)


@contextmanager
def _stream(out: Path | None) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        return
    with atomic_file(out) as scratch, scratch.open("w", encoding="utf-8") as stream:
        yield stream
