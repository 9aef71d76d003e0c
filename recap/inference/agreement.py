"""Keeps a draft's text in agreement with its observations."""

from dataclasses import replace

from recap.core.studies.observations import FINDINGS, NEGATIVE, NO_FINDING, POSITIVE
from recap.core.training.devices import autocast, device_of
from recap.models.recap_model import GenerationOutput, RecapModel
from recap.reports.labellers.language import is_english
from recap.reports.labellers.rules import RuleLabeller
from stage1.image_sources import LiveImages
from stage2.data.cases import Case
from stage2.decoding.contradictions import without_contradictions
from stage2.decoding.corrections import Corrections

_STRONGEST_GUIDANCE = 2.0


def write_in_agreement(model: RecapModel, case: Case, corrections: Corrections) -> tuple[GenerationOutput, list[str]]:
    """A text that contradicts nothing, and warnings of what was taken out of it and of what it omits."""
    written = _closest(model, case, corrections)
    if written.assessment is None:
        return written, []
    if not is_english(written.text):
        return written, ["The text is not in English, so nothing checked it against the observations."]
    text, contradicted = without_contradictions(written.text, written.case, corrections)
    written, unmet = replace(written, text=text), corrections.unmet(text)
    omitted = [name for name, label in _disagreements(written).items() if label != POSITIVE and name not in unmet]
    listed = {
        "The draft does not seem to follow the correction of": unmet,
        "The text omits what the observations show": omitted,
        "The text contradicted the observations or a correction, and has lost those statements about": contradicted,
    }
    return written, [f"{what}: {', '.join(names)}." for what, names in listed.items() if names]


def _closest(model: RecapModel, case: Case, corrections: Corrections) -> GenerationOutput:
    """A text that disagrees is written again, held to the observations as it would be to a user's corrections."""
    written = model.redraft(case, corrections) if corrections else model.draft([case])[0]
    wrong = _disagreements(written).keys() - {*corrections.observations, *written.case.not_assessed}
    if not wrong or not is_english(written.text):
        return written
    states = {each.finding: each.positive for each in written.case.observations}
    held = {name: states.get(name) for name in FINDINGS if name != NO_FINDING and (states.get(name) or name in wrong)}
    constraint = replace(corrections, observations=held | dict(corrections.observations))

    def faults(each: GenerationOutput) -> tuple[int, bool, int]:
        return len(corrections.unmet(each.text)), not each.text, len(_disagreements(each))

    # Redrafting costs ten drafts, and is in vain where even the strongest guidance mends nothing.
    probe = _guided(model, written, constraint)
    if _disagreements(probe) == _disagreements(written):
        return written
    return min(written, model.redraft(case, constraint), probe, key=faults)


def _guided(model: RecapModel, written: GenerationOutput, constraint: Corrections) -> GenerationOutput:
    writer, opposite = model.writer, constraint.reversed().apply(written.case)
    with autocast(model.settings.precision, device_of(writer)):
        ((text,),) = writer.candidates(
            [written.case], LiveImages(writer.encoder), samples=0, opposites=[opposite], strength=_STRONGEST_GUIDANCE
        )
    return replace(written, text=text)


def _disagreements(written: GenerationOutput) -> dict[str, int | None]:
    """The built-in labeller's label of each finding that the text omits, denies or invents. A suspicion is none."""
    if written.assessment is None:
        return {}
    present = {each.finding for each in written.case.observations if each.positive}
    return {
        finding: label
        for finding, label in zip(FINDINGS, RuleLabeller().label([written.text])[0], strict=True)
        if finding != NO_FINDING and label in ((None, NEGATIVE) if finding in present else (POSITIVE,))
    }
