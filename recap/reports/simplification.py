"""Sentence simplification: what is left of a sentence when only some of its details have evidence.

Sentences are cleaned tokens, without their full stop. A word goes only where it is an adjective before its noun, and
the labeller must read the same findings afterwards, so a sentence comes out whole or not at all.
"""

import re
from collections.abc import Set
from functools import lru_cache
from itertools import takewhile

from recap.core.studies.observations import NEGATIVE, UNCERTAIN
from recap.reports.details import Detail, is_resolution, sentence_details, word_details
from recap.reports.labellers.lexicon import find_terms
from recap.reports.labellers.reading import read_sentence
from recap.reports.labellers.scopes import resolve_scopes

# Stage 1 gives a side and no finer place, so a zone becomes its lung.
_ZONES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bbi(?:basilar|basal|apical)\b", "bilateral"),
        (r"\b(?:the|both) (?:lung )?(?:bases|apices)\b", "both lungs"),
        (r"\b(?:lung )?(?:base|apex)\b|\bmid-?lung\b(?: zone| field)?", "lung"),
        (r"\b(?:(?:upper|lower|middle|mid) (?:and |to )?)+(?:lung (?:zone|field)|lobe|zone|lung)(s?)\b", r"lung\1"),
        (r"\blung (?=atelecta|air ?space)", ""),
    )
]
_PLACE = re.compile(
    r"basilar|basal|apical|(?:peri|infra|supra)?hilar|retrocardiac|lingular?|lobes?|upper|lower|middle|mid|medial|lateral"
    r"|(?:post|ant|sup|inf)er(?:ior|o\w+)|costophrenic|fissure|tips?|svc|atrium|cava|cavoatrial|thoracic|lumbar"
)
_NUMBER = re.compile(
    r".*\d.*|[cm]m|x|two|three|four|multiple|several|numerous|few|first|second|third"
    r"|(?:four|fif|six|seven|eigh|nin|ten|eleven)th"
)
# Nor does it give a finding's shape or spread.
_PATTERN = re.compile(
    r"patchy|streaky|linear|discoid|(?:plate|band)-?like|(?:sub)?segmental|scattered|diffuse|rounded|round|irregular"
    r"|ill-defined|hazy|dense|subcutaneous|(?:non)?displaced|loculated|layering|interstitial|nodular|alveolar"
    r"|somewhat|significantly|diffusely|focal|borderline"
)
# Of a sentence, and of each finding in it. A longer one tells a story that no finding's name bears out.
_MOST_WORDS, _WORDS_A_FINDING = 8, 4
_SUFFIXES = frozenset({"sided", "sized", "size"})
_NO_NOUN = re.compile(
    r"and|or|to|than|of|in|on|at|with|without|is|are|has|have|but|which|the|an?|greater|more|versus|for|since|from|by"
    r"|as|may|could|was|were|that|again"
)
_GOVERNS = re.compile(r"and|or|to|than|measur\w+|approximately|about|by|very|most|more|less|relatively|somewhat")
_OTHER_ABNORMALITY = re.compile(
    r"\b(?:degenerat|spondyl|tortu|calcifi|granulom|atheroscl|scolio|\w+scolio|hyper\w*(?:infl|expan|luc|aer)|emphysem"
    r"|hernia|osteop[hoe]|kypho|elevat|flatten|low\b|hypo|crowd|ectas|ectat|unfold|deformit|wedg|blunt|arthr|sclero"
    r"|demineral|eventrat|curvature|spur|bull[ao]|obscur|compress|abnormal\b|coars|diminish|reduced|sternotomy|clips?\b"
    r"|surg|post-?op|cabg|\w+ectomy|wires?\b|fusion|hardware|prosthe|nodes?\b|dish\b|artifact|changes\b|aneurysm|ectom"
    r"|fibros|scar|history|sarcoid|copd|obstructive|hypertension)"
)
_DENIAL = re.compile(r"\b(?:no|not|without|negative|free of|clear of)\b")
_NORMAL = re.compile(
    r"\b(?:no|not|without|negative|free|clear|normal\w*|unremarkable|intact|midline|central|sharp|well|symmetric\w*"
    r"|stable|unchanged|views?|radiographs?|projections?|comparison|compared)\b"
)
_BORDERLINE = re.compile(r"\b(?:upper limits?|(?:top|high|upper)[ -]normal|borderline)\b")  # A size, and not a denial.
_VERB = re.compile(r"\b(?:is|are|has|have|was|were|may|appears?|remains?|shows?|demonstrates?|represents?)\b")
_ONCE_A_CLAUSE = (re.compile(r"\b(?:is|are)\b"), re.compile(r"\bno\b"))
_DISAGREES_IN_NUMBER = re.compile(r"there is (?:(?!(?:or|of|in|and|to|with|within) )\S+ )*\w+[^siu]s")
_CONJUNCTION = re.compile(r"\b(?:and|but|which|that|although|however|as)\b")
_OPERATION = re.compile(r"\b(?:\w+ectomy|\w+otomy|cabg|bypass|arthroplasty|fusion|valve replacement|transplant\w*)\b")


def stated(sentence: str) -> frozenset[str]:
    """The findings that it affirms, suspects or calls resolved."""
    reading = read_sentence(sentence)
    return frozenset(
        each.finding
        for each in reading.mentions
        if (each.label != NEGATIVE and not _is_only_stable(sentence, each.label)) or is_resolution(each, reading)
    )


def _is_only_stable(sentence: str, label: int) -> bool:
    """ "The heart is stable" is a doubt to the labeller, and names no abnormality."""
    return label == UNCERTAIN and not any(term.finding or term.size for term in find_terms(sentence))


def has_verb(sentence: str) -> bool:
    return bool(_VERB.search(sentence))


def names_operation(sentence: str) -> bool:
    return bool(_OPERATION.search(_DENIAL.split(sentence)[0]))


def _names_other_abnormality(sentence: str) -> bool:
    """One that is none of the 14 observations, so that Stage 1 cannot have seen it."""
    if _OTHER_ABNORMALITY.search(_DENIAL.split(sentence)[0]):
        return True
    return any(
        entity.label != NEGATIVE
        and (entity.term.other == "thing" or any(term.size == "large" for term in entity.modifiers))
        and not (entity.term.finding or entity.term.organ or any(term.size == "normal" for term in entity.modifiers))
        for entity in resolve_scopes(find_terms(sentence))
    )


@lru_cache(maxsize=1 << 16)
def simplified(sentence: str, evidence: frozenset[Detail]) -> str | None:
    """The sentence without the details that `evidence` lacks. None if it cannot do without them."""
    if any(len(word.findall(clause)) > 1 for clause in _CONJUNCTION.split(sentence) for word in _ONCE_A_CLAUSE):
        return None  # Two sentences have run together.
    if _DISAGREES_IN_NUMBER.fullmatch(sentence):
        return None
    if not (findings := stated(sentence)):
        measures = any(_NUMBER.fullmatch(word) and word[0].isdigit() for word in sentence.split()[1:])
        describes = measures or _BORDERLINE.search(sentence)
        sided = any(term.side in ("left", "right") for term in find_terms(sentence))
        is_normal = _NORMAL.search(sentence) and not (describes or sided or _names_other_abnormality(sentence))
        return sentence if is_normal else None
    edited = sentence
    for pattern, replacement in _ZONES:
        edited = pattern.sub(replacement, edited)
    unsupported = _unsupported(edited, evidence)
    words = edited.split()
    dropped = [_is_dropped(word, unsupported) for word in words]
    edited = _without_adjectives(words, dropped) or ""
    if _names_other_abnormality(edited) or "clear" in words:
        return None
    if not 1 < len(edited.split()) <= _MOST_WORDS + _WORDS_A_FINDING * len(findings):
        return None
    named = [(each.finding, each.side) for each in read_sentence(edited).mentions]
    if len(set(named)) < len(named) and len(set(edited.split())) < len(edited.split()):
        return None  # Without their sides, two effusions would read as a stutter.
    if any(term.side for term in find_terms(edited)) and not any(side for _, side in named):
        return None  # It belongs to no finding, and so has no evidence.
    before, after = ({(m.finding, m.label) for m in read_sentence(each).mentions} for each in (sentence, edited))
    is_sound = before == after and stated(edited) == findings and not _unsupported(edited, evidence)
    return edited if is_sound else None


def _unsupported(sentence: str, evidence: Set[Detail]) -> set[Detail]:
    """One side of a finding that has both would mislead too."""
    details = sentence_details(sentence)
    sided = {detail.finding for detail in details if detail.kind == "side"}
    halves = {each.finding for each in evidence - details if each.kind == "side" and each.finding in sided}
    return {each for each in details if each not in evidence or (each.kind == "side" and each.finding in halves)}


def _is_dropped(word: str, unsupported: Set[Detail]) -> bool:
    if any(kind.fullmatch(word) for kind in (_PLACE, _NUMBER, _PATTERN)):
        return True
    kind, values = word_details(word) or (None, ())
    return any(detail.kind == kind and detail.value in values for detail in unsupported)


def _without_adjectives(words: list[str], dropped: list[bool]) -> str | None:
    kept: list[str] = []
    in_run = False
    for place, (word, drop) in enumerate(zip(words, dropped, strict=True)):
        if drop or (in_run and word in _SUFFIXES):
            if not in_run and kept and _GOVERNS.fullmatch(kept[-1]) and not _starts_item(kept):
                return None
            in_run = True
            continue
        if in_run and not _opens_finding(words[place:]):
            return None
        if in_run and kept[-1:] in (["a"], ["an"]):
            kept[-1] = "an" if word[0] in "aeiou" else "a"
        kept.append(word)
        in_run = False
    return None if in_run else " ".join(kept)


def _opens_finding(words: list[str]) -> bool:
    """ "The left effusion" can lose its adjective, and "the medial aspect" cannot."""
    phrase = list(takewhile(lambda word: not _NO_NOUN.fullmatch(word), words))
    terms = find_terms(" ".join(phrase))
    return phrase[-1:] in (["lung"], ["lungs"]) or any(term.finding or term.size for term in terms)


def _starts_item(before: list[str]) -> bool:
    """As after "effusion and", but not after "left and"."""
    return before[-1] in ("and", "or") and any(term.finding for term in find_terms(" ".join(before[-2:-1])))


def hedged(sentence: str, finding: str) -> str | None:
    """The sentence with `finding` only suspected, and all else as it was. None if no small edit does that."""

    def reading(text: str) -> set[tuple[object, ...]]:
        mentions = read_sentence(text).mentions
        return {
            (m.finding, m.label if m.finding != finding else 0, m.side, m.severity, m.progression) for m in mentions
        }

    def doubts(text: str) -> bool:
        return all(m.label == UNCERTAIN for m in read_sentence(text).mentions if m.finding == finding)

    is_organ = any(term.organ == finding for term in find_terms(sentence))
    # "Possible" can stand before a bare noun phrase, and after the article of one that has changed.
    phrase = re.sub(r" (?:noted|seen|identified)$", "", sentence)
    opens = _opens_finding(re.sub(r"^(?:the|an?) ", "", phrase).split())
    takes_adjective = opens and (not has_verb(phrase) or read_sentence(sentence).progressions)
    adjective = re.sub(
        r"^(?:(the )|(a)n? )?", lambda found: f"{found[1] or ''}{'a ' * bool(found[2])}possible ", phrase
    )
    edits = [
        sentence,
        re.sub(r"^there (?:is|are)\b", "there may be", sentence),
        re.sub(r"\b(?:is|are) (?:present|noted|seen|identified)\b", "may be present", sentence, count=1),
        re.sub(r"\b(?:is|are|appears?)\b", "may be", sentence, count=1) if is_organ else sentence,
        adjective if takes_adjective else sentence,
    ]
    return next((edit for edit in edits if doubts(edit) and reading(edit) == reading(sentence)), None)
