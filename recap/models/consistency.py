"""Checks a draft's text against Stage 1's observations and the user's corrections, with the built-in labeller."""

from dataclasses import replace

from recap.core.studies.observations import FINDINGS, NEGATIVE, NO_FINDING, POSITIVE
from recap.models.report_model import GenerationOutput
from recap.reports.labellers.language import is_english
from recap.reports.labellers.rules import RuleLabeller
from stage2.decoding.contradictions import without_contradictions
from stage2.decoding.corrections import Corrections


def mismatches(output: GenerationOutput) -> dict[str, int | None]:
    """The text's label of each finding that it omits, denies or invents. An uncertain mention is no mismatch."""
    present = {each.finding for each in output.case.observations if each.positive}
    return {
        finding: label
        for finding, label in zip(FINDINGS, RuleLabeller().label([output.text])[0], strict=True)
        if finding != NO_FINDING and label in ((None, NEGATIVE) if finding in present else (POSITIVE,))
    }


def decoding_constraint(output: GenerationOutput, corrections: Corrections) -> Corrections | None:
    """`corrections` with the observations to which a new draft must be held. None if this one needs no repair."""
    wrong = mismatches(output).keys() - {*corrections.observations, *output.case.not_assessed}
    if not wrong or not is_english(output.text):
        return None
    states = {each.finding: each.positive for each in output.case.observations}
    held = {name: states.get(name) for name in FINDINGS if name != NO_FINDING and (states.get(name) or name in wrong)}
    return replace(corrections, observations=held | dict(corrections.observations))


def remove_contradictions(output: GenerationOutput, corrections: Corrections) -> tuple[GenerationOutput, list[str]]:
    """Also warnings of what was taken out of the text, and of what it omits."""
    if not is_english(output.text):
        return output, ["The text is not in English, so nothing checked it against the observations."]
    text, contradicted = without_contradictions(output.text, output.case, corrections)
    output = replace(output, text=text)
    lost = "The text contradicted the observations or a correction, and has lost those statements about"
    return output, unmet_warnings(output, corrections) + [f"{lost}: {', '.join(contradicted)}."] * bool(contradicted)


def unmet_warnings(output: GenerationOutput, corrections: Corrections) -> list[str]:
    unmet = corrections.unmet(output.text)
    omitted = [name for name, label in mismatches(output).items() if label != POSITIVE and name not in unmet]
    listed = {
        "The draft does not seem to follow the correction of": unmet,
        "The text omits what the observations show": omitted,
    }
    return [f"{what}: {', '.join(names)}." for what, names in listed.items() if names]
