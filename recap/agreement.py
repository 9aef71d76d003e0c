"""Keeps a draft's text in agreement with its observations."""

from dataclasses import replace

from recap.core.labellers.language import is_english
from recap.core.labellers.rules import RuleLabeller
from recap.core.studies.observations import FINDINGS, NEGATIVE, NO_FINDING, POSITIVE
from recap.core.training.devices import autocast, device_of
from stage1.image_sources import LiveImages
from stage2.cases import Case
from stage2.corrections import Corrections
from stage2.model import RecapModel, Written

_STRONGEST_GUIDANCE = 2.0


def write_in_agreement(model: RecapModel, case: Case, corrections: Corrections) -> Written:
    """A text that disagrees is written again, held to the observations as it would be to a user's corrections."""
    written = model.redraft(case, corrections) if corrections else model.draft([case])[0]
    wrong = {finding for findings in _disagreements(written).values() for finding in findings}
    wrong -= {*corrections.observations, *written.case.not_assessed}
    if not wrong or not is_english(written.text):
        return written
    states = {each.finding: each.positive for each in written.case.observations}
    held = {name: states.get(name) for name in FINDINGS if name != NO_FINDING and (states.get(name) or name in wrong)}
    constraint = replace(corrections, observations=held | dict(corrections.observations))

    def faults(each: Written) -> tuple[int, bool, int]:
        return len(corrections.unmet(each.text)), not each.text, sum(map(len, _disagreements(each).values()))

    # Redrafting costs ten drafts, and is in vain where even the strongest guidance mends nothing.
    probe = _guided(model, written, constraint)
    if _disagreements(probe) == _disagreements(written):
        return written
    return min(written, model.redraft(case, constraint), probe, key=faults)


def _guided(model: RecapModel, written: Written, constraint: Corrections) -> Written:
    writer, opposite = model.writer, constraint.reversed().apply(written.case)
    with autocast(model.settings.precision, device_of(writer)):
        ((text,),) = writer.candidates(
            [written.case], LiveImages(writer.encoder), samples=0, opposites=[opposite], strength=_STRONGEST_GUIDANCE
        )
    return replace(written, text=text)


def disagreement_warnings(written: Written, corrections: Corrections) -> list[str]:
    """What the text still leaves out or contradicts."""
    if not is_english(written.text):
        checkable = written.assessment is not None
        return ["The text is not in English, so nothing checked it against the observations."] if checkable else []
    unmet = corrections.unmet(written.text)
    listed = {"The draft does not seem to follow the correction of": unmet}
    listed |= {what: [name for name in names if name not in unmet] for what, names in _disagreements(written).items()}
    return [f"{what}: {', '.join(names)}." for what, names in listed.items() if names]


def _disagreements(written: Written) -> dict[str, list[str]]:
    """By the built-in labeller. A finding that the text only suspects agrees with any status."""
    if written.assessment is None:
        return {}
    present = {each.finding for each in written.case.observations if each.positive}
    stated = dict(zip(FINDINGS, RuleLabeller().label([written.text])[0], strict=True))
    del stated[NO_FINDING]
    kinds = {
        "The text omits what the observations show": (None, True),
        "The text denies what the observations show": (NEGATIVE, True),
        "The text states what the observations do not show": (POSITIVE, False),
    }
    return {
        what: [finding for finding, label in stated.items() if (label, finding in present) == kind]
        for what, kind in kinds.items()
    }
