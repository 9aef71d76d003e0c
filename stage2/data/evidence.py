"""Grounding: which details a draft may state, and why. Training targets are cut down to the same.

side, size        Stage 1, where it is confident; a side also from the prior report
nature, device    the prior report, since no image shows them
onset ("new")     a finding that has got worse, and that the prior study lacks
"""

from collections.abc import Set
from dataclasses import replace
from itertools import combinations

import numpy as np

from recap.core.settings.schema import GenerationSettings
from recap.core.studies.observations import (
    NO_FINDING,
    SUPPORT_DEVICES,
    Observation,
    Progression,
    in_order,
    observations_of,
)
from recap.core.studies.study import Study
from recap.core.text.readable import is_placeholder
from recap.core.text.vocabulary import Vocabulary
from recap.reports.details import NEW, Detail, read_details, sentence_details
from recap.reports.labellers.rules import RuleLabeller, mentions
from recap.reports.simplification import simplified
from stage1.predictor import Assessment, FindingSide, FindingSize
from stage2.data.cases import Case, Evidence

_COPIED = ("nature", "device")
_DETAIL_DROPOUT = 0.1  # So that the decoder also learns to say less.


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
    sides = {each.finding: each.side for each in assessment.sides if each.probability >= sure}
    sizes = {each.finding: each.size for each in assessment.sizes if each.probability >= sure}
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


def grounded_study(study: Study, vocabulary: Vocabulary) -> Study | None:
    """With only the sentences that a model could know to be true, and can write whole. None if there is none."""
    kept = []
    for written in sentences_of(" ".join(vocabulary.tokenize(study.report))):
        sentence = written.removesuffix(" .")
        known = frozenset(detail for detail in sentence_details(sentence) if detail.kind != "number")
        text = simplified(sentence, known)
        if text and all(word in vocabulary and not is_placeholder(word) for word in text.split()):
            kept.append(f"{text} .")
    if not kept:
        return None
    report = " ".join(dict.fromkeys(kept))
    named = {mention.finding for mention in mentions(report)}
    changes = {finding: change for finding, change in study.finding_progressions.items() if finding in named}
    return replace(study, report=report, labels=RuleLabeller().label([report])[0], finding_progressions=changes)


def with_fewer_details(written: str) -> set[str]:
    """The sentence, and what is left of it without each set of kinds of detail."""
    sentence = written.removesuffix(" .")
    given = sentence_details(sentence)
    kinds = sorted({detail.kind for detail in given})
    subsets = (kept for count in range(len(kinds)) for kept in combinations(kinds, count))
    fewer = (simplified(sentence, frozenset(each for each in given if each.kind in kept)) for kept in subsets)
    return {written, *(f"{each} ." for each in fewer if each)}


def grounded_target(case: Case, report: str, rng: np.random.Generator) -> tuple[Case, str]:
    """The case with the evidence that it could have had, and the report that says no more. `report` is grounded."""
    earlier = read_details(case.prior.report or "") if case.prior else {}
    sentences, details = [], set[Detail]()
    for written in sentences_of(report):
        sentence = written.removesuffix(" .")
        given = sentence_details(sentence)
        known = frozenset(d for d in given if d.kind not in _COPIED or d.value in earlier.get((d.finding, d.kind), ()))
        hidden = {kind for kind in ("side", "size") if rng.random() < _DETAIL_DROPOUT}
        fewer = frozenset(detail for detail in known if detail.kind not in hidden)
        text = sentence if given == fewer else simplified(sentence, fewer) or simplified(sentence, known)
        if text:
            sentences.append(f"{text} .")
            details |= sentence_details(text)
    target = " ".join(sentences) or report
    observations: tuple[Observation, ...] = case.observations
    if len(sentences) < len(sentences_of(report)):
        observations = observations_of(RuleLabeller().label([target])[0])
    evidence = tuple(Evidence(detail, "image") for detail in sorted(details))
    return replace(case, observations=observations, evidence=evidence), target
