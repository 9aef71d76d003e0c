"""A draft as a DICOM Comprehensive SR: partial, unverified, and in the study of its image."""

from collections.abc import Iterable
from importlib.metadata import version
from io import BytesIO

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from recap.inference.draft import Draft, DraftObservation
from recap.inference.exports import codes as ours
from recap.inference.exports.evidence import MANUFACTURER, Evidence, gather_evidence, set_attributes
from recap.inference.exports.identity import read_identity
from recap.inference.exports.uids import draft_id, uid_of
from recap.inference.exports.wording import caveats, plain
from recap.inference.intake.request import Request

_SERIES = 9001
_DEVICE_UID = f"{ours.LOCAL_SCHEME_UID}.1"
_CONTAINS, _PROPERTY, _CONTEXT = "CONTAINS", "HAS PROPERTIES", "HAS OBS CONTEXT"


def structured_report(draft: Draft, request: Request, model_name: str) -> dict[str, bytes]:
    evidence = gather_evidence(request, with_priors=draft.follow_up)
    comments = (draft.notice, *caveats(draft), *read_identity(request.image.dataset).notes)
    identity = draft_id(draft, request, model_name)
    document = sr.ComprehensiveSR(
        evidence=[image.dataset for image in evidence],
        content=_content(draft, evidence, comments, model_name),
        series_instance_uid=uid_of(identity, "series"),
        series_number=_SERIES,
        sop_instance_uid=uid_of(identity, "instance"),
        instance_number=1,
        manufacturer=MANUFACTURER,
        software_versions=version("recap-cxr"),
        series_description="Unverified draft report, research only",
        is_complete=False,
        is_final=False,
        is_verified=False,
        coding_schemes=[CodingSchemeIdentificationItem(ours.LOCAL_SCHEME, name="recap", uid=ours.LOCAL_SCHEME_UID)],
    )
    captures = {f".{image.role}.dcm": _encode(image.dataset, image.attributes) for image in evidence if image.captured}
    return {".dcm": _encode(document, evidence[0].attributes), **captures}


def _content(draft: Draft, evidence: list[Evidence], comments: Iterable[str], model_name: str) -> sr.ContentItem:
    changes = [sr.CodeContentItem(ours.CHANGE, ours.change_code(name), _CONTAINS) for name in draft.progressions]
    observations = [*(_observation(draft, found) for found in draft.observations), *changes]
    current = [_image(image) for image in evidence if not image.role.startswith("prior")]
    earlier = [_image(image) for image in evidence if image.role.startswith("prior")]
    sections = {
        codes.LN.Findings: [_text(codes.DCM.Finding, draft.findings, _CONTAINS)],
        codes.LN.Impressions: [_text(codes.DCM.Impression, draft.impression, _CONTAINS)] if draft.impression else [],
        ours.local("observations", "Model observations"): observations,
        codes.LN.CurrentProcedureDescriptions: current,
        codes.LN.PriorProcedureDescriptions: earlier,
    }
    children = [
        sr.CodeContentItem(codes.DCM.ObserverType, codes.DCM.Device, _CONTEXT),
        sr.UIDRefContentItem(codes.DCM.DeviceObserverUID, _DEVICE_UID, _CONTEXT),
        _text(codes.DCM.DeviceObserverModelName, model_name, _CONTEXT),
        *(_text(codes.DCM.Comment, comment, _CONTAINS) for comment in comments),
        *(
            _with_children(
                sr.ContainerContentItem(name, is_content_continuous=False, relationship_type=_CONTAINS), items
            )
            for name, items in sections.items()
            if items
        ),
    ]
    return _with_children(sr.ContainerContentItem(ours.REPORT, is_content_continuous=False), children)


def _observation(draft: Draft, observation: DraftObservation) -> sr.ContentItem:
    properties = [_number(name, value) for name, value in ours.figures_of(observation)]
    properties += [sr.CodeContentItem(name, value, _PROPERTY) for name, value in ours.properties_of(draft, observation)]
    properties += [_text(codes.DCM.Comment, note, _PROPERTY) for note in ours.notes_on(observation)]
    status = ours.STATUS_CODES[observation.status]
    return _with_children(sr.CodeContentItem(ours.FINDING_CODES[observation.name], status, _CONTAINS), properties)


def _image(image: Evidence) -> sr.ContentItem:
    uids = image.dataset.SOPClassUID, image.dataset.SOPInstanceUID
    return sr.ImageContentItem(codes.SCT.Source, *uids, relationship_type=_CONTAINS)


def _number(name: Code, value: float) -> sr.ContentItem:
    return sr.NumContentItem(name, value, codes.UCUM.NoUnits, relationship_type=_PROPERTY)


def _text(name: Code, value: str, relationship: str) -> sr.ContentItem:
    """DICOM allows no empty text, and breaks lines with CR LF."""
    return sr.TextContentItem(name, plain(value).replace("\n", "\r\n") or "(empty)", relationship)


def _with_children(parent: sr.ContentItem, children: list[sr.ContentItem]) -> sr.ContentItem:
    if children:
        parent.ContentSequence = sr.ContentSequence(children)
    return parent


def _encode(dataset: Dataset, attributes: dict[str, str]) -> bytes:
    set_attributes(dataset, attributes)
    # Older archives know no UTF-8, so it is declared only when needed.
    if not all(str(element.value).isascii() for element in dataset.iterall() if element.VR in ("PN", "LO", "SH", "UT")):
        dataset.SpecificCharacterSet = "ISO_IR 192"
    content = BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return content.getvalue()
