"""A sentence without what it says of some findings: an item leaves its list, or a clause its sentence.

Sentences are cleaned tokens, which have no commas, so a list is divided where the labeller's lexicon ends a name.
"""

import re
from collections.abc import Set
from functools import lru_cache
from itertools import pairwise

from recap.core.studies.observations import FINDINGS, NO_FINDING, SUPPORT_DEVICES
from recap.reports.labellers.lexicon import Term, find_terms
from recap.reports.labellers.reading import Mention, read_sentence
from recap.reports.prior_references import describe_mention, stated_findings
from stage2.data.sentence_mixing import IMPLICIT_DENIALS

Words = list[str]

_FINDINGS_OF_PARTS = {
    **{
        part: {finding for finding in IMPLICIT_DENIALS if IMPLICIT_DENIALS[finding] is part}
        for part in IMPLICIT_DENIALS.values()
    },
    re.compile(r"\b(?:pleura|pleural spaces?|costophrenic)\b"): {"Pleural Effusion", "Pneumothorax", "Pleural Other"},
    re.compile(r"\bvascula(?:rity|ture)\b"): {"Edema"},
}
_IS_WELL = re.compile(r"\b(?:no|without|negative|clear|intact|normal|sharp|unremarkable)\b")
_HEDGES = r"(?: (?:evidence|signs?|of|for|radiographic|xxxx|acute|active|significant|definite|focal|any|or))*"
_EXAMINATION = r"(?:chest|exam\w*|study|radiographs?|x-\w+)"
_ALL_IS_WELL = re.compile(
    rf"\b(?:no|without|negative for){_HEDGES} (?:cardio-?pulmonary|cardiothoracic|intrathoracic|acute$|"
    r"(?:(?:chest|thoracic|cardiac|or|pulmonary|lung) )*(?:abnormalit\w+|disease|process|findings?|pathology)\b"
    r"(?! (?:of|for|to|suggest\w+|consistent) (?!the chest)))"
    rf"|\b(?:normal|negative|unremarkable) {_EXAMINATION}\b(?! wall| tube)"
    rf"|^(?:the )?(?:{_EXAMINATION} )*(?:is |appears )?(?:normal|negative|unremarkable|within normal limits)$"
)

_CONJUNCTIONS = ("and", "or", "nor")
_SINGULAR = {"are": "is", "appear": "appears", "remain": "remains", "have": "has", "were": "was"}
_PLURAL = {singular: plural for plural, singular in _SINGULAR.items()}
_VERBS = "|".join([*_SINGULAR, *_PLURAL])
# They go on with a name that the lexicon has already recognised.
_HEAD_NOUN = re.compile(
    r"size|(?:silhouette|contour|shadow|outline|structure|lesion|change|collection|line|catheter|tube|tip)s?"
)
_ADJECTIVE = re.compile(r".+(?:al|ive|ic|ous|ac|like|ed)")
_PLURAL_NOUN = re.compile(r".+[^isu]s|hila")
_SHARED_NOUN = re.compile(r"\b(cardiac|(?:cardio)?mediastinal|hilar) and (\w+) ((?:contour|silhouette)s?)\b")
# What all the items of a list share, before and after them.
_LEAD = re.compile(
    rf".*\b(?:no|without|with|the|{_VERBS}|normal|stable|shows?|negative for|"
    r"(?:evidence|findings?|signs?|clear|free|xxxx) (?:of|for)) |(?:and|but) "
)
_TAIL = re.compile(
    rf"(?:{_VERBS}|seen|noted|identified|present|visualized|demonstrated|evident|appreciated|(?:of )?normal|"
    r"unremarkable|stable|unchanged|within|in|on|at|to|with|without|no)\b"
)
# Where a clause may start: after any name or verdict, or only after a whole statement.
_EXPLAINING = re.compile(
    rf"(?:which|likely|possibly|probably|suggesting|representing|to suggest|suggestive of|{_VERBS}|"
    r"(?:compatible|consistent) with|(?:concerning|suspicious|worrisome) for) "
)
_DEPENDENT = re.compile(rf"(?:and )?(?:no|without|there) |(?:with|but) |(?!{_VERBS}){_EXPLAINING.pattern}")
_INDEPENDENT = re.compile(r"(?:and|the|stable|normal) ")
_VERDICT = re.compile(
    r"seen|noted|identified|present|normal|limits|unremarkable|clear|intact|stable|unchanged|enlarged|"
    r"\w*(?:inflat|expand)ed"
)
_OPENINGS = {"and": [], "but": [], "with": [], "without": ["no"]}


def _mentions(words: Words) -> list[Mention]:
    return list(read_sentence(" ".join(words)).mentions)


def speaks_of(sentence: str, findings: Set[str], present: Set[str] = frozenset()) -> bool:
    """By name, or as "the bones are intact" does: by calling normal a part whose every finding is among `findings`.

    Of the findings that are `present`, one is enough.
    """
    if any(mention.finding in findings for mention in read_sentence(sentence).mentions):
        return True
    parts = (part for part, shown in _FINDINGS_OF_PARTS.items() if shown <= findings)
    calls_normal = any(part.search(sentence) for part in parts) and _IS_WELL.search(sentence) is not None
    return calls_normal or bool(denied_unnamed(sentence, present))


def denied_unnamed(sentence: str, findings: Set[str]) -> set[str]:
    """Those that it denies by calling their part normal, or the whole chest."""
    denied: set[str] = set()
    for clause in map(" ".join, _clauses(sentence.lower().rstrip(".").split()) if findings else []):
        if _ALL_IS_WELL.search(clause):
            denied |= set(FINDINGS) - {NO_FINDING, SUPPORT_DEVICES}
        if _IS_WELL.search(clause):
            denied.update(*(shown for part, shown in _FINDINGS_OF_PARTS.items() if part.search(clause)))
        if IMPLICIT_DENIALS["Lung Opacity"].search(clause):
            denied |= {"Pleural Effusion", "Pneumothorax"}  # Readers take clear lungs to exclude these too.
    return {finding for finding in findings if finding in denied}


def _names(words: Words) -> list[Term]:
    return [term for term in find_terms(" ".join(words)) if term.names]


def _ends_name(words: Words, end: int) -> bool:
    before, last = _names(words[:end]), words[end - 1]
    if end < len(words) and (_HEAD_NOUN.fullmatch(words[end]) or before + _names(words[end:]) != _names(words)):
        return False
    is_noun = last not in (*_CONJUNCTIONS, *_SINGULAR) and not _ADJECTIVE.fullmatch(last)
    return is_noun and bool(before) and (before != _names(words[: end - 1]) or bool(_HEAD_NOUN.fullmatch(last)))


def _clause_end(words: Words) -> int | None:
    for end in range(1, len(words) - 1):
        rest, is_whole = " ".join(words[end:]), end > 1 and _VERDICT.fullmatch(words[end - 1])
        if _DEPENDENT.match(rest) and (is_whole or _ends_name(words, end)):
            return end
        if is_whole and _INDEPENDENT.match(rest) and _names(words[:end]) and _names(words[end:]):
            return end
    return None


def _items(words: Words) -> list[Words]:
    cuts = {0, len(words)}
    for place, word in enumerate(words):
        if word in _CONJUNCTIONS:
            cuts |= {place, place + 1}
        elif _ends_name(words, place + 1) and _names(words[place + 1 :]):
            cuts.add(place + 1)
    return [words[start:end] for start, end in pairwise(sorted(cuts)) if words[start] not in _CONJUNCTIONS]


def _without_items(words: Words, findings: Set[str], present: Set[str]) -> Words:
    """Of a clause with one list. Empty if no item is left."""
    first_end = next((end for end in range(1, len(words) + 1) if _ends_name(words, end)), len(words))
    lead = found[0].split() if (found := _LEAD.match(" ".join(words[:first_end]))) else []
    stop = next((end for end in range(first_end, len(words)) if _TAIL.match(" ".join(words[end:]))), len(words))
    listed, tail = words[len(lead) : stop], words[stop:]
    kept = [item for item in _items(listed) if not speaks_of(" ".join([*lead, *item, *tail]), findings, present)]
    if not kept:
        return []
    *others, last = kept
    if others:
        conjunction = [word for word in listed if word in _CONJUNCTIONS][-1:]
        last = [*(word for item in others for word in item), *conjunction, *last]
    else:
        forms = _PLURAL if _PLURAL_NOUN.fullmatch(last[-1]) else _SINGULAR
        tail = [*(forms.get(word, word) for word in tail[:1]), *tail[1:]]
        if lead[:1] == ["there"] and "evidence" not in lead:
            lead = [forms.get(word, word) for word in lead]
    return [*lead, *last[lead[-1:] == last[:1] :], *tail]


def _clauses(words: Words) -> list[Words]:
    end = _clause_end(words)
    return [words] if end is None else [words[:end], *_clauses(words[end:])]


def _standing_alone(clause: Words) -> Words:
    """A clause as a sentence of its own. Empty where it would be a fragment."""
    while clause and clause[0] in _OPENINGS:
        clause = _OPENINGS[clause[0]] + clause[1:]
    is_statement = bool(clause) and (clause[0] in ("no", "there", "the") or bool(_mentions(clause)))
    explains = _EXPLAINING.match(" ".join(clause))
    return clause if is_statement and not explains else []


def _edited(words: Words, findings: Set[str], present: Set[str]) -> list[Words]:
    sentences: list[Words] = []
    follows_on = True
    for clause in _clauses(words):
        if speaks_of(" ".join(clause), findings, present):
            # A finding that is present comes with a place and a size, which no rule can share out among the items.
            clause = [] if stated_findings(" ".join(clause)) else _without_items(clause, findings, present)
        if not follows_on:
            clause = _standing_alone(clause)
        if follows_on and sentences:
            sentences[-1] += clause
        elif clause:
            sentences.append(clause)
        follows_on = bool(clause)
    return sentences


@lru_cache(maxsize=1 << 14)
def pruned(sentence: str, findings: frozenset[str], present: frozenset[str] = frozenset()) -> tuple[str, ...]:
    """The edited sentence, if the labeller reads in it all that it read of other findings, and no more.

    Otherwise just the names of those that are present. A denial is then left out: its "large" or "new" would be lost.
    """
    words = _SHARED_NOUN.sub(r"\1 \3 and \2 \3", sentence).split()
    edited = _edited(words, findings, present)
    wanted = [mention for mention in _mentions(words) if mention.finding not in findings]
    if [mention for each in edited for mention in _mentions(each)] == wanted:
        return tuple(map(" ".join, edited))
    return tuple(
        describe_mention(mention) for finding, mention in stated_findings(sentence).items() if finding not in findings
    )
