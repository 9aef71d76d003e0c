"""Fills the templates into a visit's report, and keeps the ground truth: the labels and progressions that it states."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from recap.core.studies.observations import (
    FINDINGS,
    NEGATIVE,
    NO_FINDING,
    POSITIVE,
    SUPPORT_DEVICES,
    Labels,
    Progression,
    in_order,
)
from recap.phantom import templates
from recap.phantom.drawing import Anatomy
from recap.phantom.findings import FINDING_TYPES, LESION_DIAMETERS_CM, Change, PlantedFinding
from recap.phantom.sampling import pick

_MIN_WORDS, _MAX_WORDS = 25, 48
_PHRASE_WEIGHTS = (0.65, 0.22, 0.13)
_NEGATIVE_PROBABILITY = 0.9
_SWAP_PROBABILITY = 0.15

_PROGRESSIONS = {
    Change.NEW: Progression.WORSE,
    Change.INCREASED: Progression.WORSE,
    Change.DECREASED: Progression.BETTER,
    Change.RESOLVED: Progression.BETTER,
    Change.UNCHANGED: Progression.STABLE,
}
# The findings that make another one's absence worth stating.
_PERTINENT_TO = {
    "Edema": {"Cardiomegaly", "Pleural Effusion"},
    "Consolidation": {"Atelectasis", "Lung Lesion", NO_FINDING},
    "Fracture": {"Pneumothorax"},
}
_PLEURA = ("Pleural Effusion", "Pneumothorax")


@dataclass(frozen=True, slots=True)
class Report:
    """A synthetic report, with its ground truth."""

    text: str
    labels: Labels
    progressions: tuple[Progression, ...]
    finding_progressions: Mapping[str, Progression]


def _phrase(options: Sequence[str], rng: Generator) -> str:
    return pick(rng, options, _PHRASE_WEIGHTS[: len(options)])


def _describe(planted: PlantedFinding, rng: Generator) -> str:
    finding = planted.finding
    template = _phrase(templates.NAMES[finding], rng) if planted.present else templates.RESOLVED_NAMES[finding]
    diameter = LESION_DIAMETERS_CM[planted.grade or 0]
    name = template.format(
        side=planted.side,
        size=planted.size,
        nature=planted.nature,
        diameter=diameter,
        nodule="mass" if diameter > 3 else "nodule",
    )
    frames = templates.SPECIAL_FRAMES.get((finding, planted.change), templates.FRAMES[planted.change])
    sentence = _phrase(frames, rng).format(name=name, a="" if finding in templates.UNCOUNTABLE else "a")
    return " ".join(sentence.split()).replace(" a improving", " an improving")


def _progression(planted: PlantedFinding) -> Progression | None:
    """Placing or removing a device makes the patient neither better nor worse."""
    if planted.change is None or (planted.finding == SUPPORT_DEVICES and planted.change is not Change.UNCHANGED):
        return None
    return _PROGRESSIONS[planted.change]


def _negatives(labels: Mapping[str, int], rng: Generator) -> list[tuple[tuple[str, ...], str]]:
    """Sentences that deny findings not yet mentioned, each with what it denies, the most pertinent first."""
    present = {finding for finding, label in labels.items() if label == POSITIVE}
    pertinent = [*_PLEURA, "Cardiomegaly", *(finding for finding, causes in _PERTINENT_TO.items() if causes & present)]
    denied = [finding for finding in pertinent if finding not in labels]
    statements: list[tuple[tuple[str, ...], str]] = [
        ((finding,), _phrase(templates.NEGATIVES[finding], rng)) for finding in denied
    ]
    if tuple(denied[:2]) == _PLEURA:
        statements[:2] = [(_PLEURA, _phrase(templates.CLEAR_PLEURA, rng))]
    return [statement for statement in statements if rng.random() < _NEGATIVE_PROBABILITY]


def _count_words(*sentences: str) -> int:
    return sum(len(sentence.split()) for sentence in sentences)


def write_report(findings: Sequence[PlantedFinding], anatomy: Anatomy, *, follow_up: bool, rng: Generator) -> Report:
    labels = {planted.finding: POSITIVE if planted.present else NEGATIVE for planted in findings}
    if not any(planted.present and planted.finding != SUPPORT_DEVICES for planted in findings):
        labels[NO_FINDING] = POSITIVE
    by_finding = {planted.finding: progression for planted in findings if (progression := _progression(planted))}
    progressions = in_order(by_finding.values())

    opening = [_phrase(templates.FOLLOW_UP_OPENINGS if follow_up else templates.FIRST_OPENINGS, rng)]
    if follow_up and not findings:
        opening.append(_phrase(templates.NO_CHANGE, rng))
        progressions = (Progression.STABLE,)
    if anatomy.lung_volumes == "low" or not findings:
        opening.append(_phrase(templates.LUNG_VOLUMES, rng).format(volumes=anatomy.lung_volumes))

    statements = {planted.finding: _describe(planted, rng) for planted in findings}
    for denied, sentence in _negatives(labels, rng):
        if _count_words(*opening, *statements.values(), sentence) <= _MAX_WORDS:
            statements[denied[0]] = sentence
            labels |= dict.fromkeys(denied, NEGATIVE)
    body = [statements[finding] for finding in FINDING_TYPES if finding in statements]
    if len(body) > 1 and rng.random() < _SWAP_PROBABILITY:
        first = pick(rng, range(len(body) - 1))
        body[first], body[first + 1] = body[first + 1], body[first]
    for filler in templates.FILLERS:
        if _count_words(*opening, *body) < _MIN_WORDS:
            body.append(_phrase(filler, rng))

    text = " ".join(f"{sentence.capitalize()}." for sentence in opening + body)
    return Report(text, tuple(labels.get(finding) for finding in FINDINGS), progressions, by_finding)
