"""Grounding: which details a draft may state, and why.

side, size        Stage 1, where it is confident; a side also from the prior report
nature, device    the prior report, since no image shows them
onset ("new")     a finding that has got worse, and that the prior study lacks
"""

from collections.abc import Set
from dataclasses import replace

from recap.core.settings.schema import GenerationSettings
from recap.core.studies.observations import (
    NO_FINDING,
    SUPPORT_DEVICES,
    Progression,
    in_order,
)
from recap.reports.details import NEW, Detail, read_details
from stage1.predictor import Assessment, FindingSide, FindingSize
from stage2.data.cases import Case, Evidence


def sentences_of(draft: str) -> list[str]:
    """Of cleaned tokens, each with its full stop."""
    return draft.replace(" . ", " .\n").splitlines()


def positive_findings(case: Case) -> set[str]:
    return {each.finding for each in case.observations if each.positive} - {NO_FINDING}


def with_evidence(case: Case, assessment: Assessment, settings: GenerationSettings, before: Set[str] | None) -> Case:
    """`case` has its observations. `before` are the findings of the prior study, or None if nothing tells."""
    case, present = _consistent_with(case, before), positive_findings(case)
    earlier = read_details(case.prior.report or "") if case.prior else {}
    sure = settings.detail_confidence
    unseen = case.corrected - {name for name, _ in assessment.margins}  # Stage 1 could only guess where these lie.
    sides = {name: side for name, side, probability in assessment.sides if probability >= sure and name not in unseen}
    sizes = {name: size for name, size, probability in assessment.sizes if probability >= sure and name not in unseen}
    changes, evidence = dict(case.finding_progressions), []
    for finding in (each.finding for each in case.observations):
        had = before is not None and finding in before
        if finding not in present and not (had and (finding in changes or finding == SUPPORT_DEVICES)):
            continue
        seen = _sides(sides.get(finding)) if finding in present else frozenset()
        written = earlier.get((finding, "side"), frozenset()) if had else frozenset()
        if seen and written and seen.isdisjoint(written):
            seen = written = frozenset()  # One of the two is wrong, or it is another lesion.
        elif had:
            evidence += [
                Evidence(Detail(finding, kind, value), "prior report")
                for kind in ("nature", "device")
                for value in sorted(earlier.get((finding, kind), ()))
            ]
        source = "image" if seen else "prior report"
        evidence += [Evidence(Detail(finding, "side", side), source) for side in sorted(seen or written)]
        if finding in present and finding in sizes:
            evidence.append(Evidence(Detail(finding, "size", sizes[finding]), "image"))
        appeared = changes.get(finding) is Progression.WORSE or finding == SUPPORT_DEVICES
        if finding in present and before is not None and not had and appeared and case.views.prior is not None:
            evidence.append(Evidence(Detail(finding, "onset", NEW), "prior study"))
    hedged = tuple(
        name
        for name, margin in assessment.margins
        if name in present - case.corrected and margin < settings.hedge_margin
    )
    return replace(case, evidence=tuple(evidence), hedged=hedged, prior_findings=case.corrected.union(before or ()))


def with_gold_evidence(case: Case, report: str) -> Case:
    """As from a Stage 1 that sees just the sides and sizes that the study's own report gives."""
    given = read_details(report)
    sides = tuple(
        FindingSide(finding, "both" if len(values) > 1 else "left" if "left" in values else "right", 1.0)
        for (finding, kind), values in given.items()
        if kind == "side"
    )
    sizes = tuple(FindingSize(name, max(values), 1.0) for (name, kind), values in given.items() if kind == "size")
    return with_evidence(
        case, Assessment((), (), (), sides=sides, sizes=sizes), GenerationSettings(), reported_before(case)
    )


def reported_before(case: Case) -> set[str] | None:
    """The findings of the prior report, if there is one."""
    if case.prior is None or case.prior.report is None:
        return None
    return {each.finding for each in case.prior.observations if each.positive}


def _sides(side: str | None) -> frozenset[str]:
    return frozenset(("left", "right") if side == "both" else filter(None, [side]))


def _consistent_with(case: Case, before: Set[str] | None) -> Case:
    """What the prior study lacks can only have appeared: it has not improved, stayed or resolved."""
    present = positive_findings(case)
    kept = tuple(
        (finding, change)
        for finding, change in case.finding_progressions
        if before is None
        or finding in {*before, *case.corrected}
        or (finding in present and change is Progression.WORSE)
    )
    if kept == case.finding_progressions:
        return case
    return replace(case, finding_progressions=kept, progressions=in_order(change for _, change in kept))
