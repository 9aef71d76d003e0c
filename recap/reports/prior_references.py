"""Removes references to a prior study from a report: the findings stay, and the comparisons go."""

import re
from functools import lru_cache

from recap.core.studies.observations import NEGATIVE, POSITIVE
from recap.reports.labellers.reading import Mention, read_sentence
from recap.reports.sentences import split_sentences

# Words that only a comparison needs. "Enlarged" and "increased" also describe, and so are not among them.
# fmt: off
COMPARISON_WORDS = frozenset({
    "again", "bigger", "cleared", "clearing", "compared", "comparison", "continued", "continues", "decreasing",
    "developed", "development", "enlarging", "improved", "improvement", "improving", "increasing", "interval", "larger",
    "longer", "new", "newly", "now", "persist", "persistence", "persistent", "persistently", "persisting", "persists",
    "previously", "priors", "progressed", "progression", "progressive", "reaccumulation", "recurrent", "redemonstrated",
    "redemonstration", "remain", "remains", "removal", "removed", "resolution", "resolved", "resolving", "similar",
    "since", "smaller", "stability", "stable", "stably", "still", "unaltered", "unchanged", "worse", "worsened",
    "worsening",
})
# What is left of "the heart size is stable" names parts of the chest, and says nothing of them.
_EMPTY_WORDS = frozenset({
    "a", "an", "and", "appear", "appearance", "appearing", "appears", "are", "available", "bony", "cardiac", "cardio",
    "cardiomediastinal", "chest", "configuration", "contour", "contours", "for", "heart", "hilar", "in", "is", "lung",
    "lungs", "made", "mediastinal", "mediastinum", "no", "of", "osseous", "overall", "present", "pulmonary", "seen",
    "silhouette", "silhouettes", "size", "structures", "the", "there", "vascularity", "vasculature", "with", "xxxx",
    "exam", "examination", "study", "radiograph", "findings", "otherwise", "noted", "position", "aorta", "thoracic",
})
# fmt: on

_DEGREE = (
    r"(?:(?:grossly|relatively|essentially|overall|largely|slightly|mildly|minimally|significantly|somewhat|also|"
    r"otherwise|further|partially|markedly|very) )*"
)
_SAME = r"(?:stabl[ey]|unchanged|unaltered|similar|persistent(?:ly)?|not (?:significantly |appreciably )?changed)"
_MOVED = (
    r"(?:new|improv(?:ed|ing)|wors(?:e|ened|ening)|larger|smaller|progress(?:ed|ive)|(?:in|de)creasing|resolving)\b"
)
_ASPECT = r"(?: in (?:size|appearance|position|configuration|contour)(?: and (?:size|appearance|position|contour))?)?"
_CHANGE = rf"{_DEGREE}(?:{_SAME}|{_MOVED}){_ASPECT}"
_EARLIER = r"(?:the )?(?:most recent )?(?:prior|previous|comparison|earlier|preceding|last|recent|priors|before|xxxx)"
_STUDY = r"(?:exam\w*|stud(?:y|ies)|radiographs?|films?|x-\w+|imag\w+|ct|scan|chest|xxxx)"
_REFERENCE = rf"{_EARLIER}(?:,? {_STUDY})*(?: (?:dated|from|of|on) [\dx/, -]+)?"
_VERB = r"(is|are|appears?)"

# In order. Each takes a comparison out, and leaves the sentence whole.
_EDITS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (rf"\b(?:(?:as|when|in) )?(?:compared|comparison) (?:to|with) {_REFERENCE}", ""),
        (rf"\b(?:as )?(?:seen|noted|present|described) on {_REFERENCE}", ""),
        (rf"\b({_SAME}|(?:in|de)creased) (?:since|from|to) {_REFERENCE}", "unchanged"),
        (rf"\b(?:since|from|to|than|on)(?: on)? (?!(?:the )?xxxx){_REFERENCE}(?=,|$| and| with)", ""),
        (rf"\bsince {_REFERENCE}|\b(?:in the interval|as before)", ""),
        (rf"(?:^|, ){_SAME}(?: (?:{'|'.join(sorted(_EMPTY_WORDS))}))+(?=,|$)", ""),
        (r"^again (?:seen|noted|identified|demonstrated) (is|are)\b", r"there \1"),
        (r"\bremains\b", "is"),
        (r"\bremain\b", "are"),
        (r"\bpersists\b", "is present"),
        (r"\bpersist\b", "are present"),
        (r"\b(?:again|still|now|newly|previously (?:seen|noted|described|identified))\b", ""),
        (r"\bredemonstrated\b(?= (?:is|are)\b)|(?<=is )redemonstrated|(?<=are )redemonstrated", "noted"),
        (
            r"\b(?:there(?: has been|'s been| is) )?(?:an? )?(?:interval )?"
            r"(?:development|placement|redemonstration) of\b",
            "",
        ),
        (
            r"\b(?:there (?:has been|is) )?no (?:significant |interval )*change (?:in|of)(?: the appearance of)?\b",
            "",
        ),
        (rf"\b(?:{_SAME} (?:appearance|position) of|(?:interval )?(?:increase|decrease|improvement) (?:in|of))\b", ""),
        (rf"\bhas {_DEGREE}(?:(?:in|de)creased|{_MOVED}){_ASPECT}", "is present"),
        (rf"\bhave {_DEGREE}(?:(?:in|de)creased|{_MOVED}){_ASPECT}", "are present"),
        (rf"\b{_VERB} {_CHANGE},? (?:and|but) (?:is |are )?", r"\1 "),
        (rf",? (?:and|but|which|that) (?:{_VERB} )?{_CHANGE}(?=,|$| with)|, {_CHANGE}(?=,|$)", ""),
        (rf"\b{_VERB} {_CHANGE}(?=,|$| with)", r"\1 present"),
        (rf"\b{_CHANGE}(?:[ -]appearing)?,?(?: and)?(?!\w)|\b(?:interval|redemonstrated|continued)\b", ""),
        (r"^the (.+ (?:is|are) present)$", r"\1"),
        (r"\bappears? present", "is present"),
        (r"\ban (?=[^aeioux])", "a "),
    )
]
_WORD = re.compile(r"[a-z]+")
_DANGLING = re.compile(r"^(?:is|are|and|with)\b|\b(?:is|are|and|the|to|from|with|in|of|has|have|appears?)$")
_NAMES = {"Enlarged Cardiomediastinum": "mediastinal widening", "Lung Opacity": "opacity", "Lung Lesion": "nodule"}
_NAMES |= {"Pleural Other": "pleural thickening", "Support Devices": "support device"}
_ORGANS = ("Cardiomegaly", "Enlarged Cardiomediastinum")


def compares(sentence: str) -> bool:
    """Wider than the scorer's detector, so that drafts are not fitted to its gaps."""
    return read_sentence(sentence).compares or not COMPARISON_WORDS.isdisjoint(_WORD.findall(sentence.lower()))


def stated_findings(sentence: str) -> dict[str, Mention]:
    """Its findings. "The heart is stable" counts as a doubt in a report's labels, but states no finding."""
    return {
        mention.finding: mention
        for mention in read_sentence(sentence).mentions
        if mention.label == POSITIVE
        or (mention.label != NEGATIVE and not (mention.finding in _ORGANS and mention.progression))
    }


def _edited(sentence: str) -> str:
    for pattern, replacement in _EDITS:
        sentence = re.sub(r" +(?=,)|,(?= *,)", "", " ".join(pattern.sub(replacement, sentence).split())).strip(" ,")
    return sentence


def describe_mention(mention: Mention) -> str:
    words = ("" if mention.label == POSITIVE else "possible", mention.severity, mention.side)
    return " ".join([*filter(None, words), _NAMES.get(mention.finding, mention.finding.lower())])


@lru_cache(maxsize=1 << 16)
def _rewritten(sentence: str) -> tuple[str, ...]:
    """The edited sentence if it keeps its findings and gains none. Otherwise just their names."""
    if not compares(sentence):
        return (sentence,)
    edited, findings = _edited(sentence.lower()), stated_findings(sentence)
    whole = not _DANGLING.search(edited) and not _EMPTY_WORDS.issuperset(_WORD.findall(edited))
    # Without its "new", "no new opacity" would deny an old one.
    denies_too_much = re.search(r"\b(?:no|without)\b.*\bnew\b", sentence.lower())
    if whole and not denies_too_much and not compares(edited) and stated_findings(edited).keys() == findings.keys():
        return (edited,)
    return tuple(map(describe_mention, findings.values()))


def without_comparisons(report: str) -> str:
    """`report` itself if it makes none. Empty if it says nothing else."""
    sentences = split_sentences(report)
    if not any(map(compares, sentences)):
        return report
    return " ".join(f"{new[0].upper()}{new[1:]}." for sentence in sentences for new in _rewritten(sentence))
