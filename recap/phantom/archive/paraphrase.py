"""A second hospital's style, for domain shift: the usual report in clipped British phrases and the opposite order."""

from numpy.random import Generator

from recap.core.studies.observations import FINDINGS, NEGATIVE, SUPPORT_DEVICES
from recap.phantom.cohort import Visit
from recap.phantom.findings import FINDING_TYPES, LESION_DIAMETERS_CM, Change, PlantedFinding
from recap.phantom.sampling import pick

_NAMES = {
    "Support Devices": "{side} sided central line for {nature}",
    "Cardiomegaly": "{size} cardiac dilatation",
    "Edema": "{size} perihilar oedema of {nature} origin",
    "Consolidation": "{size} patch of consolidative shadowing at {side} mid zone",
    "Atelectasis": "{size} linear collapse at {side} lower zone",
    "Lung Lesion": "{size} {nature} tumour at {side} upper zone {measurement}",
    "Pleural Effusion": "{size} volume of pleural fluid at {side} base",
    "Pneumothorax": "{size} rim of pleural air at {side} apex, {nature} in origin",
    "Fracture": "broken rib on {side} side, {nature} in origin",
}
_DEGREES = ("slight", "medium", "marked")
_CHANGES: dict[Change | None, tuple[str, ...]] = {
    None: ("", "noted"),
    Change.NEW: (", newly developed", ", a new development"),
    Change.INCREASED: (", showing progression", ", now bigger"),
    Change.DECREASED: (", showing improvement", ", now regressing"),
    Change.UNCHANGED: (", unaltered", ", remains constant"),
    Change.RESOLVED: (", now cleared", ", now gone"),
}
_DEVICE_REMOVED = (", now taken out", ", since pulled out")
_DENIALS = {
    "Cardiomegaly": ("cardiothoracic ratio within normal limits", "cardiac outline unremarkable"),
    "Edema": ("negative for oedema", "oedema absent"),
    "Consolidation": ("free of consolidative shadowing", "consolidative shadowing absent"),
    "Pleural Effusion": ("costophrenic recesses free of pleural fluid", "pleural fluid absent"),
    "Pneumothorax": ("apices free of pleural air", "pleural air absent"),
    "Fracture": ("negative for broken ribs", "broken ribs absent"),
}
_INSPIRATIONS = {"low": "shallow inspiration", "normal": "satisfactory inspiration"}
_FIRST_CLOSINGS = ("baseline erect film", "initial erect film")
_FOLLOW_UP_CLOSINGS = ("read against last film", "read alongside earlier film")
_NO_CHANGE = ("overall picture unaltered", "overall picture constant")
_WEIGHTS = (0.75, 0.25)
# For a report that the labeller cannot read.
_GERMAN = ("Herz nicht vergrößert.", "Kein Pneumothorax.", "Kein Erguss.", "Zwerchfell glatt begrenzt.")


def paraphrase_report(visit: Visit, rng: Generator) -> str:
    planted = {each.finding: each for each in visit.findings}
    labels = dict(zip(FINDINGS, visit.report.labels, strict=True))
    sentences = [
        _describe(planted[finding], rng) if finding in planted else pick(rng, _DENIALS[finding], _WEIGHTS)
        for finding in reversed(FINDING_TYPES)
        if finding in planted or labels[finding] == NEGATIVE
    ]
    if visit.anatomy.lung_volumes == "low" or not planted:
        sentences.append(_INSPIRATIONS.get(visit.anatomy.lung_volumes, "deep inspiration"))
    if visit.prior_id and not planted:
        sentences.append(pick(rng, _NO_CHANGE, _WEIGHTS))
    sentences.append(pick(rng, _FOLLOW_UP_CLOSINGS if visit.prior_id else _FIRST_CLOSINGS, _WEIGHTS))
    return " ".join(f"{sentence.capitalize()}." for sentence in sentences)


def in_another_language(rng: Generator) -> str:
    """It says nothing of the visit."""
    return " ".join(_GERMAN[index] for index in rng.permutation(len(_GERMAN))[:3])


def _describe(planted: PlantedFinding, rng: Generator) -> str:
    sized = planted.present and planted.grade is not None
    name = _NAMES[planted.finding].format(
        side=planted.side,
        nature=planted.nature,
        size=_DEGREES[planted.grade or 0] if sized else "",
        measurement=f"measuring {LESION_DIAMETERS_CM[planted.grade or 0]} cm" if sized else "",
    )
    removed = planted.finding == SUPPORT_DEVICES and not planted.present
    change = pick(rng, _DEVICE_REMOVED if removed else _CHANGES[planted.change], _WEIGHTS)
    return " ".join(f"{name} {change}".split()).replace(" ,", ",")
