"""A draft's 14 observations: Stage 1's decisions, with the user's corrections in their place."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from recap.core.studies.observations import FINDINGS
from recap.inference.draft import DraftObservation, Status
from recap.models.report_model import GenerationOutput

if TYPE_CHECKING:
    from stage1.predictor import ObservationPredictor
    from stage2.decoding.corrections import Corrections


def observations_shown(
    output: GenerationOutput, predictor: "ObservationPredictor | None", corrections: "Corrections"
) -> tuple[DraftObservation, ...]:
    if (assessment := output.assessment) is None or predictor is None:
        return ()
    statuses: dict[str, Status] = dict.fromkeys(assessment.not_assessed, "not_assessed")
    statuses |= {each.finding: "positive" if each.positive else "negative" for each in output.case.observations}
    thresholds, changes = predictor.thresholds, dict(output.case.finding_progressions)
    details: dict[tuple[str, str], tuple[str | None, float | None]] = {
        (finding, kind): (value, probability)
        for kind, predicted in (("side", assessment.sides), ("size", assessment.sizes))
        for finding, value, probability in predicted
        if statuses.get(finding) != "not_assessed"
    }
    details |= {key: (_one_word(values), None) for key, values in corrections.details.items()}
    corrected = {*corrections.observations, *corrections.finding_progressions, *(key[0] for key in corrections.details)}
    shown = []
    for name, probability, threshold in zip(FINDINGS, assessment.probabilities, thresholds.positive, strict=True):
        side, size = (details.get((name, kind), (None, None)) for kind in ("side", "size"))
        shown.append(
            DraftObservation(
                name,
                statuses.get(name, "unmentioned"),
                probability,
                threshold=threshold if thresholds.rule == "joint" else None,
                progression=str(changes[name]) if name in changes else None,
                corrected=name in corrected,
                side=side[0],
                side_probability=side[1],
                size=size[0],
                size_probability=size[1],
                hedged=name in output.case.hedged,
            )
        )
    return tuple(shown)


def _one_word(values: Sequence[str]) -> str | None:
    return "both" if len(values) > 1 else next(iter(values), None)
