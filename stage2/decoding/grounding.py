"""Grounded composition: a draft of the candidates' sentences, each cut down to what its case has evidence for."""

import re
from collections.abc import Sequence, Set
from dataclasses import replace

from recap.core.studies.observations import (
    NEGATIVE,
    NO_FINDING,
    POSITIVE,
    SUPPORT_DEVICES,
    Observation,
    Progression,
)
from recap.core.text.cleaners import clean_clinical
from recap.core.text.readable import is_placeholder
from recap.reports.details import NEW, Detail, is_resolution, sentence_details
from recap.reports.labellers.reading import Mention, read_sentence
from recap.reports.prior_references import describe_mention, without_comparisons
from recap.reports.sentences import split_sentences
from recap.reports.simplification import hedged, names_operation, simplified, stated
from stage2.data.cases import Case
from stage2.data.evidence import positive_findings, sentences_of
from stage2.decoding.pruning import denied_unnamed, pruned
from stage2.decoding.sentence_mbr import sentence_mbr

# With a finding present, a denial of these would read as a contradiction.
_ENTAILS = {
    "Pneumonia": {"Consolidation", "Lung Opacity"},
    "Consolidation": {"Lung Opacity", "Pneumonia"},
    "Lung Opacity": {"Consolidation", "Pneumonia"},
    "Atelectasis": {"Lung Opacity"},
    "Edema": {"Lung Opacity"},
    "Lung Lesion": {"Lung Opacity"},
    "Enlarged Cardiomediastinum": {"Cardiomegaly"},
}
_HEART_AND_MEDIASTINUM = re.compile(r"\bcardio-? ?mediastin")
_LESION = re.compile(r"\b(?P<organ>lung |pulmonary )?(?P<noun>nodule|mass)(?P<plural>e?s)?\b")
_WHOLE_CHEST = re.compile(r"\b(?:chest|appearance|overall|examination|findings|lungs?|changes?)\b")
_COUNTABLE = frozenset({"Fracture", "Lung Lesion", "Pleural Effusion", "Pneumothorax", SUPPORT_DEVICES})
_CHANGE_WORDS = {Progression.BETTER: "improved", Progression.WORSE: "increased", Progression.STABLE: "unchanged"}


def supported_sentence(written: str, case: Case) -> str | None:
    """`written`, with its full stop, as far as the case bears it out."""
    sentence = simplified(written.removesuffix(" ."), case.details) if written.endswith(" .") else None
    if sentence is None or not _agrees(sentence, case):
        return None
    sentence = _with_lesion_named(sentence, case)
    for finding in sorted(stated(sentence) & positive_findings(case)):
        if finding in case.hedged:
            sentence = sentence and hedged(sentence, finding)
        elif sentence and not any(
            m.finding == finding and m.label == POSITIVE for m in read_sentence(sentence).mentions
        ):
            return None
    return sentence and f"{sentence} ."


def _with_lesion_named(sentence: str, case: Case) -> str:
    """A nodule is small and a mass is not, so each word states a size. Without one, the prior report's word stays."""
    size = next((each.value for each in case.details if each[:2] == ("Lung Lesion", "size")), None)
    earlier = (case.prior and case.prior.report) or ""

    def named(found: re.Match[str]) -> str:
        if size == "mild":
            return f"{found['organ'] or ''}nodule{'s' * bool(found['plural'])}"
        if size or found["noun"] in earlier.lower():
            return found[0]
        return f"lung lesion{'s' * bool(found['plural'])}"

    return _LESION.sub(named, sentence) if "Lung Lesion" in stated(sentence) else sentence


def _agrees(sentence: str, case: Case) -> bool:
    present, changes, reading = positive_findings(case), dict(case.finding_progressions), read_sentence(sentence)
    undeniable = present.union(*(_ENTAILS.get(finding, ()) for finding in present))
    for mention in reading.mentions:
        finding = mention.finding
        if is_resolution(mention, reading):
            told = changes.get(finding) is Progression.BETTER or finding == SUPPORT_DEVICES
            if not (told and finding in case.prior_findings and Observation(finding, False) in case.observations):
                return False
        elif (finding in undeniable if mention.label == NEGATIVE else finding not in present) or (
            mention.progression and not _is_the_change(mention, sentence, case)
        ):
            return False
    if not reading.mentions and reading.progressions:  # "The chest is unchanged", which nothing more is known of.
        is_all = set(reading.progressions) == {*case.progressions, *changes.values()}
        return is_all and bool(_WHOLE_CHEST.search(sentence)) and not any(d.kind == "onset" for d in case.details)
    if "Cardiomegaly" in present - stated(sentence) and _HEART_AND_MEDIASTINUM.search(sentence):
        return False
    return not denied_unnamed(sentence, present)


def _is_the_change(mention: Mention, sentence: str, case: Case) -> bool:
    onset = Detail(mention.finding, "onset", NEW)
    if onset in case.details - sentence_details(sentence):
        return False  # What is new has not "increased".
    if not case.finding_progressions:  # The model may know only the whole study's.
        return mention.progression in case.progressions and (
            mention.finding in case.prior_findings or onset in case.details
        )
    return mention.progression == dict(case.finding_progressions).get(mention.finding)


def _completeness(written: str) -> int:
    return len(sentence_details(written)) + sum(bool(m.progression) for m in read_sentence(written).mentions)


def unstated(draft: str, case: Case) -> set[str]:
    """The present findings that it lacks, or of which it leaves out a change or what the user has set."""
    sentences = sentences_of(draft)
    said = {(m.finding, m.progression) for each in sentences for m in read_sentence(each).mentions}
    details = frozenset[Detail]().union(*map(sentence_details, sentences))
    missing = positive_findings(case).difference(*map(stated, sentences))
    missing |= {finding for finding, change in case.finding_progressions if (finding, change) not in said}
    return missing | {
        each.detail.finding for each in case.evidence if each.source == "user" and each.detail not in details
    }


def grounded_draft(
    candidates: Sequence[str], case: Case, extra: Sequence[str] = (), *, length_gain: float = 1.0
) -> str:
    """`extra` are further drafts, of which only the sentences that state a finding count."""
    drafts = [[supported_sentence(written, case) for written in sentences_of(each)] for each in (*candidates, *extra)]
    best: dict[str, int] = {}
    for sentence in filter(None, (each for draft in drafts for each in draft)):
        for finding in stated(sentence):
            best[finding] = max(best.get(finding, 0), _completeness(sentence) // len(stated(sentence)))

    def is_fullest(sentence: str) -> bool:
        return all(_completeness(sentence) // len(stated(sentence)) >= best[name] for name in stated(sentence))

    kept = [
        " ".join(each for each in draft if each and is_fullest(each) and (number < len(candidates) or stated(each)))
        for number, draft in enumerate(drafts)
    ]
    return sentence_mbr(list(filter(None, kept)), case, agreed=True, length_gain=length_gain) if any(kept) else ""


def completed(draft: str, case: Case) -> str:
    """With the prior report's operations, and the bare name of any finding that no candidate could state."""
    sentences = sentences_of(draft)
    for finding in sorted(unstated(draft, case)):
        own = [each for each in sentences if finding in stated(each)]
        by_user = any(each.source == "user" and each.detail.finding == finding for each in case.evidence)
        if finding in positive_findings(case) and (not own or by_user or finding in case.corrected):
            if all(stated(each) == {finding} for each in own):
                sentences = [each for each in sentences if each not in own]
            sentences.append(_named(finding, case))
    return " ".join([*sentences, *(each for each in operations(case) if each not in sentences)])


def _named(finding: str, case: Case) -> str:
    given = {
        each.detail.kind: each.detail.value
        for each in case.evidence
        if each.detail.finding == finding and (each.source == "user" or each.detail.kind == "side")
    }
    both = {Detail(finding, "side", "left"), Detail(finding, "side", "right")} <= case.details
    side = "bilateral" if both and "side" in given else given.get("side")
    name = describe_mention(Mention(finding, POSITIVE)).replace("nodule", "lung lesion")
    change = dict(case.finding_progressions).get(finding) if finding in case.corrected else None
    onset = NEW if Detail(finding, "onset", NEW) in case.details else change and _CHANGE_WORDS[change]
    phrase = " ".join(filter(None, [change and onset, given.get("size"), side, name]))
    if finding in _COUNTABLE and side != "bilateral":
        phrase = f"{'an' if phrase[0] in 'aeiou' else 'a'} {phrase}"
    return f"{phrase} {'may be' if finding in case.hedged else 'is'} present ."


def operations(case: Case) -> list[str]:
    """The prior report's own sentences, since a sternotomy stays, and may be in words outside the vocabulary."""
    report = case.prior.report if case.prior and case.section == "findings" else None
    named = " ".join(f"{each}." for each in split_sentences(report or "") if names_operation(each.lower()))
    found = split_sentences(without_comparisons(named))
    cleaned = [clean_clinical(each) for each in found if not read_sentence(each).mentions]
    return [each for each in cleaned if not any(map(is_placeholder, each.split()))]


def only_about(case: Case, finding: str) -> Case:
    """As if the study had nothing else, so that the decoder cannot pass over it."""
    changes = tuple(pair for pair in case.finding_progressions if pair[0] == finding)
    own = tuple(each for each in case.observations if each.finding == finding)
    is_healthy = finding == SUPPORT_DEVICES or not any(each.positive for each in own)
    return replace(
        case,
        observations=(*own, Observation(NO_FINDING, is_healthy)),
        finding_progressions=changes,
        progressions=tuple(change for _, change in changes) or case.progressions,
        evidence=tuple(each for each in case.evidence if each.detail.finding == finding),
    )


def differing_findings(one: Case, other: Case) -> set[str]:
    def facts(case: Case) -> set[tuple[object, ...]]:
        return {
            *((name,) for name in positive_findings(case)),
            *case.finding_progressions,
            *case.details,
            *((name, "hedged") for name in case.hedged),
        }

    return {str(fact[0]) for fact in facts(one) ^ facts(other)}


def revised(draft: str, fresh: str, case: Case, findings: Set[str]) -> str:
    """`draft`, with what `fresh` says of the corrected `findings`. Every other sentence stays, if it is still true."""
    incoming = [each for each in sentences_of(fresh) if _mentioned(each) & findings]
    kept: list[str] = []
    place = None
    for written in sentences_of(draft):
        if written in operations(case) or (not _mentioned(written) & findings and supported_sentence(written, case)):
            kept.append(written)
            continue
        place = len(kept) if place is None else place
        if others := stated(written) - findings:
            incoming += [each for each in sentences_of(fresh) if stated(each) & others and each not in incoming]
        elif not stated(written) and _mentioned(written):  # A list of denials loses an item.
            gone = frozenset(findings).union(*(_ENTAILS.get(name, ()) for name in positive_findings(case)))
            rest = (f"{part} ." for part in pruned(written.removesuffix(" ."), gone))
            kept += [part for part in rest if supported_sentence(part, case)]
    added: list[str] = []
    for written in incoming:
        others = frozenset(_mentioned(written) - findings - stated(written))
        parts = tuple(f"{part} ." for part in pruned(written.removesuffix(" ."), others)) if others else (written,)
        added += [part for part in parts if not any(stated(part) & stated(each) for each in kept)]
    place = len(kept) if place is None else place
    return completed(" ".join([*kept[:place], *added, *kept[place:]]), case)


def _mentioned(written: str) -> set[str]:
    return {mention.finding for mention in read_sentence(written).mentions}
