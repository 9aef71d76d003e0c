"""Comparatives for the rule labeller: what is compared with what, since only now against before is a progression."""

import re

from recap.core.studies.observations import Progression

_STUDY = r"(?:stud(?:y|ies)|exam(?:ination)?s?|radiographs?|films?|x-? ?rays?|cxr|imag(?:e|es|ing)|ct|scan)"
_EARLIER = (
    r"(?:prior|previous|earlier|preceding|last|old(?:er)?|comparison|admission|initial|outside|baseline|yesterday'?’?s)"
)
_PRIOR_STUDY = (
    rf"(?:(?:the|an?) )?(?:{_EARLIER}(?: \w+){{0,2}} {_STUDY}|{_STUDY} (?:of|from|dated)\b|priors?\b|previous\b)"
)
_THEN = (
    rf"(?:(?:on|in|at) {_PRIOR_STUDY}|previously|before|earlier|yesterday"
    r"|(?:on|at) (?:admission|presentation)|last \w+|\w+ \w+ ago|in (?:[a-z]+ )?(?:19|20)\d\d)"
)
_DEGREE = r"(?:prominent|pronounced|conspicuous|severe|extensive|dense|confluent|marked|evident|apparent|obvious|large)"
_COMPARATIVE = re.compile(
    rf"\b(?:(?P<less>smaller|better|milder|not (?:as|so) {_DEGREE}|less(?: {_DEGREE})?)"
    rf"|larger|bigger|greater|worse|denser|more(?: {_DEGREE})?)\b"
)
_LOOKS_BACK = re.compile(
    rf"\b(?:{_EARLIER}|previously|before|since|now|today|interval|yesterday|ago|it was|compar\w+|has become)\b"
)
_BETWEEN_SIDES = re.compile(
    r",? (?:(?:on|at|in) the (?:left|right)\b|than (?:(?:that )?(?:on|at|in) )?(?:the )?(?:left|right)\b)"
)
_NOT_TIME = re.compile(
    r" than (?:\d|expected|usual|normal)| (?:seen|appreciated|visuali[sz]ed|demonstrated|assessed|evaluated)\b"
    r"|(?: \w+)? (?:on|in) (?:the )?(?:[ei][xn]s?pirat\w+|lateral|frontal|decubitus|lordotic|oblique)\b"
)
_THAN = re.compile(r"(?:(?! but\b| and\b|,).){0,70}? than\b(?P<standard>[^,]*)")
_DAY = re.compile(r"\b(?:\w+day|admission|presentation|(?:pre|post)-?op\w*|(?:19|20)\d\d|they were)(?:\b|['’]s)")
_ELSEWHERE = re.compile(
    r"\b(?:upper|lower|left|right|other|opposite|contralateral|adjacent|surrounding|elsewhere|zones?|lobes?|ap[ei]\w+"
    r"|bases?|views?|projection|lateral|frontal|pa|ap|expected|usual|\w+(?:rally|iorly))\b"
)
_ALIKE_SIDES = re.compile(
    r"\b(?:similar|the same|identical)(?=(?: in \w+)? (?:bilaterally|(?:on|in) (?:both|the two)))"
)
_AS_MUCH = re.compile(rf"(?<!not )\bas {_DEGREE} as(?= (?:it was|they were|ever|{_THEN}))")
_PAST = re.compile(r"\b(?:was|were|had been|appeared|looked|seemed)(?: \w+){0,2} $")
_SHOWED = re.compile(
    rf"^\W*{_PRIOR_STUDY}.{{0,30}} (?:show|demonstrat|reveal|had)\w*(?: \w+){{0,2}} $"
    rf"|^\W*{_THEN}.* (?:was|were)(?: \w+){{0,2}} $"
)
_SAID_OF_THEN = re.compile(rf"(?:(?! than\b| compared\b| since\b).){{0,50}}?\b{_THEN}")
_SEEN = r"(?:seen|present|visible|evident|identified|apparent|demonstrated|noted|there)"
_ABSENT_THEN = re.compile(
    rf"\b(?:not (?:\w+ly )?{_SEEN}|absent) {_THEN}|\bnot previously {_SEEN}"
    rf"|\bwhere(?:as)? {_PRIOR_STUDY} (?:was|showed) (?:clear|normal|none)\b.*"
)
_SEEN_THEN_ONLY = re.compile(
    rf"(?P<subject>\b(?:previously|earlier|prior|previous|{_SEEN} (?:on|in) {_PRIOR_STUDY})\b.{{3,80}}?) "
    rf"(?:(?:is|are) (?:now )?not|cannot be|can no longer be)(?: \w+ly| now)? (?:{_SEEN}|visuali[sz]ed|appreciated)\b"
    rf"(?! {_THEN})"
)
_NOW_ONLY = re.compile(r"\b(?:previously|formerly)\b.{3,80}?\bnow (?:only|just|merely)\b")
_SUPERSEDED = re.compile(
    rf"^(?P<subject>.{{3,60}}?) (?:was|were|appeared|seemed|looked) .{{0,60}}?(?:{_STUDY}|previously|yesterday)\W+"
    r"(?:but|however)\W+(?P<now>(?P<verb>(?:now )?(?:is|are|has|have|appears?)\b)?.*)"
)

_GRADES = {
    "trace": 1,
    "tiny": 1,
    "minimal": 1,
    "small": 2,
    "mild": 2,
    "moderate": 3,
    "large": 4,
    "severe": 4,
    "marked": 4,
    "florid": 4,
    "massive": 5,
}
_NUMBER = r"\d{1,3}(?:\.\d{1,2})?"
_QUANTITY = re.compile(
    rf"(?<![\w.])(?P<number>{_NUMBER})(?:(?: ?[cm]m)? ?(?:x|by) ?{_NUMBER})*"
    r"(?: ?(?P<unit>[cm]m\b|%)|(?= to \d)|(?<=\b0\.\d\d)(?!\d))"  # The last is a cardiothoracic ratio.
    rf"|\b(?P<grade>{'|'.join(_GRADES)})\b"
)
_OLD_BEFORE = re.compile(
    r"\b(?:previously|formerly|prior|previous|earlier|from|was|were|measured|compared (?:with|to)|versus|vs|against)"
    r"(?:\W+(?:measur\w+|about|approximately|only|up to|at|a|of|it|was|\d[\d.]*))*\W*$"
)
_OLD_AFTER = re.compile(rf"\W*{_THEN}")
_SAME_WITHIN = 0.1  # A smaller difference is within the error of measuring on a radiograph.


def resolve_comparatives(sentence: str) -> str:
    """The sentence, in lower case, with each comparative said of the current study against the prior, or dropped."""
    sentence = _ABSENT_THEN.sub("new since the prior study", sentence)
    sentence = _SEEN_THEN_ONLY.sub(r"\g<subject> is no longer seen", sentence)
    sentence = _ALIKE_SIDES.sub("", _AS_MUCH.sub("unchanged", sentence))
    if (only := _NOW_ONLY.search(sentence)) and not _QUANTITY.search(only[0]):
        sentence = f"{sentence[: only.end()]} improved{sentence[only.end() :]}"
    if superseded := _SUPERSEDED.match(sentence):
        subject, now = superseded["subject"], superseded["now"]
        if superseded["verb"]:
            sentence = f"{subject} {now}"
        elif re.search(r"\bnormal\b", now):
            sentence = f"history of {subject} but {now}"
    return _COMPARATIVE.sub(_restated, sentence)


def _restated(found: re.Match[str]) -> str:
    sentence, before, after = found.string, found.string[: found.start()][-120:], found.string[found.end() :][:120]
    if _SHOWED.search(before) or (_PAST.search(before) and _SAID_OF_THEN.match(after)):
        return "worsened" if found["less"] else "improved"
    if re.search(r"\b(?:no|nor|neither|or) $", before):
        return found[0]
    is_bare = found[0] in ("more", "less", "greater")
    if (than := _THAN.match(after)) and not _BETWEEN_SIDES.match(after):
        is_time = _LOOKS_BACK.search(than["standard"]) or _DAY.search(than["standard"])
        if is_time and is_bare:
            return "improved" if found["less"] else "worsened"
        if not is_time and _ELSEWHERE.search(than["standard"]):
            return ""
    if is_bare or found[0].startswith("not"):
        return "improved" if found[0].startswith("not") and _LOOKS_BACK.search(sentence) else found[0]
    if _NOT_TIME.match(after) or (before.endswith("the ") and not _LOOKS_BACK.search(sentence)):
        return ""
    if sides := _BETWEEN_SIDES.match(after):
        if "than" in sides[0]:
            return found[0] if re.search(r"(?:left|right) $", before) else ""  # The lexicon reads that as bilateral.
        if not _LOOKS_BACK.search(sentence) or re.search(r"\b(?:unchanged|stable|again|persist\w*)\b", before):
            return ""
    return found[0]


def measured_change(sentence: str) -> tuple[str, Progression | None]:
    """For "9 mm, previously 24 mm" or "from small to large": the sentence without the old size, and the change."""
    quantities = list(_QUANTITY.finditer(sentence))
    measured = [each for each in quantities if each["number"]]
    pair = measured if len(measured) == 2 else [each for each in quantities if each["grade"]]
    if len(pair) != 2:
        return sentence, None
    olds = [each for each in pair if _OLD_BEFORE.search(sentence[: each.start()][-60:])]
    olds = olds or [each for each in pair if _OLD_AFTER.match(sentence, each.end())]
    if len(olds) != 1 or re.search(r"\brang\w+|\bvar(?:y|ies|ying)\b", sentence):
        return sentence, None
    old, new = pair if olds[0] is pair[0] else pair[::-1]
    if old["grade"] and re.match(r"(?: \w+){0,2} (?:left|right)\b", sentence[new.end() :]) and old is pair[0]:
        return sentence, None  # Two findings: "there was a small left and a large right effusion".
    then, now = _size(old, new["unit"]), _size(new, old["unit"])
    change = Progression.WORSE if now > then else Progression.BETTER
    return sentence[: old.start()] + sentence[old.end() :], (
        Progression.STABLE if abs(now - then) <= _SAME_WITHIN * then else change
    )


def _size(quantity: re.Match[str], other_unit: str | None) -> float:
    if quantity["grade"]:
        return _GRADES[quantity["grade"]]
    return float(quantity["number"]) * (10 if (quantity["unit"] or other_unit) == "cm" else 1)
