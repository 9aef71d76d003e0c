"""Text normalisation for the rule labeller: restates shorthand, and resolution that did not happen, in plain words.

The lexicon reads "resolved" and "removed" as denials, which they are only if the sentence asserts them.
"""

import re

from recap.reports.labellers.lexicon import is_clinical

_GONE = r"(?:resolved|cleared|disappeared|gone(?: away)?|removed|taken out|pulled out|discontinued)"
_RESOLVE = r"(?:resolve|clear|disappear|go away|improve|re-?expand|respond|regress)"
_RESOLUTION = r"(?:resolution|clearing|clearance|disappearance)"
_WHOLLY = r"(?:completely|entirely|fully|totally|quite)"
_QUALIFIERS = (
    r"(?:(?:evidence|signs?|of|any|significant|substantial|interval|radiographic|radiological|appreciable|convincing"
    r"|definite|real|further|complete|full|the|eventual|its|their|appropriate|adequate) ){0,4}"
)
_ADVISED = (
    r"(?:is|are|would be|may be|should be) (?:\w+ly )?"
    r"(?:advised|recommended|suggested|planned|needed|indicated|considered|required|warranted|expected|pending)"
    r"|(?:should|must|needs to|is to) be (?:confirmed|documented|ensured|verified|checked)"
)
_MISHAP = r"(?:complications?|kink(?:s|ing)?|migration|malposition(?:ing)?|displacement|dislodge?ment|discontinuity)"
_MIMIC = r"(?:skin ?folds?|art[ei]fact\w*|(?:nipple|composite|summation) shadows?|fat pad)"
_ANSWER = r"\b ?[:?=-]+ ?(?:{})(?= ?(?:[,;/|]|$)| [a-z ]{{3,25}}[:?])"

_PARAPHRASES = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"\bgone (?=from|up|down)", "changed "),
        # Double negation.
        (r"\b(?:is|are|seems?|appears?) not (?:un(?:likely)|im(?:possible|probable))\b", "is possible"),
        (r"\b(?:no|without(?: a)?|beyond|little) (?:doubt|question)(?: that| about| as to| of)?\b", "but"),
        (
            r"(?:\bcannot|can['’]t|\bnot) (?:be )?(?:said|considered|called|declared|regarded)(?: to be| as)?"
            rf"(?: {_WHOLLY})? (?:free|clear) of\b",
            " possible",
        ),
        (rf"\bnot(?: {_WHOLLY})? (?:free|clear) of\b", "with"),
        (r"\b(may|might) or (?:may|might) not\b", r"\1"),
        (
            r"\b(?:near|nearly|almost|virtually|sub)[- ]?(?:complete|total|full)\b(?= (?:interval )?(?:re[sga]|evac))",
            "partial",
        ),
        # A denial of something else than the finding.
        (
            rf"\b(?:no|without) {_QUALIFIERS}{_MISHAP}(?: or \w+)?(?: (?:is|are) \w+)? (?:of|from|related to|in)\b",
            "but there is",
        ),
        (r"\b(?:cause|a?etiology|significance|nature) of (.{3,60}?) is (?:not \w+|uncertain|unclear)", r"\1"),
        (r"^.{0,80}\b(?:of|for) (.{3,40}?),? (?:of|for) which there is no\b.*", r"no \1"),
        # A mimic, and a device that is only advised.
        (
            r"^.{0,30}?\b(?:apparent|suspected|questioned|possible|seeming) (.{3,60}?) "
            rf"(?:is|was|represents|prove[sd] to be)(?: \w+){{0,5}}? {_MIMIC}\b.*",
            r"no \1",
        ),
        (rf"\b(?:placement|insertion) of(?: [\w-]+){{1,5}}? (?:{_ADVISED}|(?:should|could|may) be considered)", ""),
        (
            r"\b(?:recommend|consider|suggest|advise)(?: [\w-]+){0,3}? (?:tube|drain|catheter|line) "
            r"(?:placement|insertion)\b",
            "",
        ),
        # Forms and shorthand.
        (r"(?<=[a-z]{3}) ?/ ?(?=[a-z][a-z /]{2,40}[:?])", " and "),
        (r", (?:maybe|perhaps|possibly|probably|query)$", " suspected"),
        (r": ?(?:none|nil|nothing) (?:to report|of note|seen|evident|identified|detected)\b", " absent but"),
        (r"(?<=[a-z]) ?[(\[](?:-|−|neg|-ve)[)\]](?= ?(?:[,;/|]|$)| [a-z ]{3,25}[(\[])", " absent but"),
        (r"(?<=[a-z]) ?[(\[](?:\++|pos|\+ve)[)\]]", " present but"),
        (r"(?<=[a-z]) ?[(\[]?(?:\+/-|±)[)\]]?$", " suspected"),
        (r"\+/-|±", "with possible"),
        (r": ?(?:is )?(?:indeterminate|equivocal|uncertain|doubtful)\b", " suspected"),
        (r"\bd/ ?c(?:['’]?e?d)\b", "removed"),
        (r"\bd/ ?c of\b", "removal of"),
        (r"\b(?:d/ ?dx?|ddx)\b", "with differential"),
        (r"(?<=[a-z]) ?#(?! ?\d)|^#(?= ?[a-z])", " fracture "),
        (
            r"(?<!comparison)(?<!comparisons)" + _ANSWER.format(r"no?|nil|neg(?:ative)?|none|-?ve|absent|false"),
            " absent but",
        ),
        (_ANSWER.format(r"yes|y|true|pos(?:itive)?|\+ve|present"), " present but"),
        (
            _ANSWER.format(
                r"possibl[ey]|probabl[ey]|maybe|equivocal|query|uncertain|unsure|cannot say|indeterminate|\?"
            ),
            " suspected but",
        ),
        (r"(?<![\w)])\(?\?+\)? ?(?=[a-z])", " possible "),
        (r" ?\(?\?+\)?$", " suspected"),
        (r"\bw/ ?o(?:ut)?\b", "without"),
        (r"\bw/(?!\w/)", "with "),
        (r"\bc/w\b", "consistent with"),
        (r" -ve$", " absent"),
        (r"(?:^|(?<= ))(?:-ve|\(-\))(?: for)? ", "no "),
        # Resolution that is denied.
        (rf"(?:\bnot|n['’]t|\bfail\w* to|\byet to)(?: yet)? {_WHOLLY} (?:{_GONE}|{_RESOLVE})\b", " improved"),
        (rf"(?:\bnot|n['’]t|\bnever)(?: as)?(?: yet)?(?: been)? {_GONE}\b", " persists"),
        (rf"\b(?:fail\w* to|yet to|slow to|(?:did|does|do) not)(?: be)? (?:{_GONE}|{_RESOLVE})\b", "persists"),
        (
            rf"\b{_RESOLUTION} of (.{{3,80}}?) (?:has|is|was) not(?: yet)? (?:occurred|seen|evident|achieved)",
            r"\1 persists",
        ),
        (
            rf"\b{_RESOLUTION} of (.{{3,80}}?) (?:is|was|has been|remains)(?: only| still| as yet)? "
            r"(?:incomplete|partial|not(?: yet)? (?:complete|total))\b",
            r"\1 has improved",
        ),
        (r"\bno (?:signs?|evidence) of (th(?:e|is) .{3,60}?) (?:resolving|clearing|improving)\b", r"\1 persists"),
        (r"\b(?:un|non-? ?)resolv(?:ed|ing)\b", "persistent"),
        (
            rf"\b(?:no|without|lack of|absence of|failure of|non) {_QUALIFIERS}"
            rf"(?:{_RESOLUTION}|removal|improvement|regression|reduction|progression|worsening) (?:of|in)\b",
            "but persistent",
        ),
        # Resolution that is advised or awaited.
        (r"\b(?:should|must|could|can|may|will|would|to)(?: \w+)? be (?:\w+ly )?" + _GONE, "is present"),
        (
            rf"\b(?:to|until|ensure|confirm|document|verify|assess|check|for|await\w*|expect\w*) "
            rf"{_QUALIFIERS}{_RESOLUTION} of\b",
            "but there is",
        ),
        (
            r"\b(?:recommend\w*|advis\w+|suggest|consider|before|prior to|planned|pending|awaiting|for)"
            r"(?: \w+){0,2}? removal(?: of)?\b",
            "but there is",
        ),
        (rf"\b(?:removal|{_RESOLUTION})(?: of)?\b(?=.{{0,80}}\b(?:{_ADVISED}))", ""),
        (r"\b(?:requir|need|warrant)\w* removal\b", "is present"),
        (
            r"\b(?:if|until|once|unless|ensure|make sure|confirm|verify|check|whether)(?: that)? "
            r"(th(?:e|is|ese) .{3,80}?) "
            rf"(?:(?:has|have|is|are)(?: been)?(?: {_WHOLLY})? {_GONE}|{_RESOLVE}s?|persists?)\b",
            r"but there is \1",
        ),
    )
]
# Every paraphrase needs one of these. Most sentences have none.
_TRIGGER = re.compile(
    r"[:?=/#±(\[]|-ve|- |ddx|not (?:un|im)| or m|doubt|question|free of|clear of|which|, [mpq]"
    rf"|{_MIMIC}|placement|insertion|{_MISHAP}|(?:cause|logy|significance|nature) of|resol"
    r"|clear(?:ed|ing|ance|s)|(?:to|not|ly) clear|disappear|go(?:ne| away)"
    r"|remov| out|discontinued|improv|expand|re(?:ab)?sorp|evac|respond|regress|reduction|progression|worsening|persist"
)
_IS_GONE = re.compile(rf"(?P<verb>\b(?:has|have|having|had|was|were|is|are)(?: \w+){{0,2}} )?\b(?P<word>{_GONE})")
_RESOLVED_THEN = re.compile(
    rf"\b(?:that|which) had(?: \w+ly)? {_GONE}\b(?=(?: \w+){{0,4}}$)"
    rf"|\b(?:reported|thought|said|described|believed) (?:as|to have(?: been)?|to be) {_GONE}\b"
)
_IS_BACK = re.compile(
    r"\b(?:re-?(?:accumulated|appeared|developed|inserted|placed|sited|formed)"
    r"|recurred|returned|(?:is|are|come)(?: now)? back)\b"
)
_SAME_SUBJECT = re.compile(r"\b(?:but|and|then)(?: (?:it|has|have|now|since|then|subsequently))* $")


def paraphrase(sentence: str) -> str:
    """`sentence` is in lower case."""
    if _TRIGGER.search(sentence):
        for pattern, plain in _PARAPHRASES:
            sentence = pattern.sub(plain, sentence)
        sentence = _without_reversed_resolution(sentence)
    return sentence


def _without_reversed_resolution(sentence: str) -> str:
    """In "the effusion had resolved, and has now recurred", only the recurrence still holds."""
    sentence = _RESOLVED_THEN.sub("", sentence)
    back = _IS_BACK.search(sentence)
    if back is None or re.search(r"\b(?:not|never|no|nor)\b", sentence[max(0, back.start() - 20) : back.start()]):
        return sentence
    gone = next(reversed(list(_IS_GONE.finditer(sentence, 0, back.start()))), None)
    if gone is None:
        return sentence
    between = sentence[gone.end() : back.start()]
    if not is_clinical(between) or _SAME_SUBJECT.search(between):
        return f"{sentence[: gone.start()]} has {sentence[back.start() :]}"
    return sentence if gone["verb"] else sentence[: gone.start()] + sentence[gone.end() :]
