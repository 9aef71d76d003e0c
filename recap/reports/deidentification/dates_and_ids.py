"""Tags dates, times of day, ids and contact details as PHI, and leaves measurements, fractions and levels."""

import re
from collections.abc import Iterable

from recap.reports.deidentification.words import DATE, NUMBER, UNIT

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _YEAR = r"(?:3[01]|[12]\d|0?[1-9])", r"(?:19|20)\d\d"
_NTH = rf"{_DAY}(?:st|nd|rd|th)?"
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"
_AM_PM = r"(?:[ap]\.m\.?(?=\s+(?-i:[a-z\d(]))|[ap]\.?m\b)"  # A full stop that may end the sentence stays.
_START, _END = r"(?<![\w/-])(?<!\d[.,:])", rf"(?![\w/]|[.,-]\d|{UNIT})"
_DATE = re.compile(
    rf"""\b{_START}(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day,?\s+)?(?:
        {_YEAR}(?P<a>[-/.])\d\d?(?P=a)\d\d?(?:T{_CLOCK}Z?)?
      | {_DAY}(?P<b>[-/.]){_DAY}(?P=b){_YEAR}
      | (?:the\s+)?{_NTH}(?:\s+of)?[\s./-]{{0,2}}(?:{_MONTH}|may)[\s.,/-]{{0,3}}{_YEAR}
      | {_DAY}(?P<c>[-/]?)(?:{_MONTH}|may)(?P=c)\d\d
      | (?:{_MONTH}|may)\.?\s+(?:{_NTH},?\s+|of\s+)?{_YEAR}
      | (?:{_NTH}\s+)?{_MONTH}\s?['’]\d\d
      | (?:the\s+)?{_NTH}(?:\s+of)?\s+{_MONTH}
      | {_MONTH}\.?\s+{_NTH}
      | (?:1[0-2]|0?[1-9])[/-]{_YEAR}
      | (?<=\(){_YEAR}(?=\))
    ){_END}""",
    re.IGNORECASE | re.VERBOSE,
)
_TWO_DIGIT_YEAR = re.compile(rf"(?=\d){_START}({_DAY})([-/.])({_DAY})\2(\d\d){_END}", re.IGNORECASE)
_COUNTED = re.compile(r"\b(?:ribs?|levels?|vertebrae|images?|series)\W{0,3}$", re.IGNORECASE)
_RIBS = re.compile(r"\b(?:ribs?|interspaces?|fractures?)\b", re.IGNORECASE)
_LEADS_TO_DATE = re.compile(r"\b(?:on|since|from|dated|to|with|(?:study|exam|film|radiograph)\s+of)\s+$", re.IGNORECASE)
_BARE_YEAR = re.compile(rf"{_START}(?:19[2-9]\d|20[0-4]\d)(?:[-/](?:{_YEAR}|\d\d))?{_END}(?!\s?[x×])", re.IGNORECASE)
# These are dates only after a word that leads to one.
_AFTER_PREPOSITION = re.compile(
    rf"""\b(?P<lead>(?:in|since|from|of|dated|until|to|with)\s+)
        (?:{_YEAR}(?:-{_YEAR})?|(?:last\s)?(?=(?-i:[A-Z][a-z])){_MONTH}){_END}
      | \b(?P<other>(?:on|since|from|dated|(?:study|exam|radiograph|film)\s+of|compared\s+(?:to|with))\s+)
        (?![1-4]/[2-5]\b){_DAY}/{_DAY}{_END}""",
    re.IGNORECASE | re.VERBOSE,
)
_TIME = re.compile(
    rf"""(?=\d)(?:{_START}(?:(?:{_CLOCK}|\d\d?(?:\.[0-5]\d)?|\d{{3,4}})\s?{_AM_PM}|(?:{_CLOCK}|[0-2]\d[0-5]\d)\s?(?:hours|hrs?|h)\b)
      | (?:(?<=\bat\s)|(?<={DATE}\s)|(?<={DATE},\s))(?:{_CLOCK}|[0-2]\d[0-5]\d){_END}(?!\s?(?:o.clock|position)))""",
    re.IGNORECASE | re.VERBOSE,
)
_IDENTIFIER = re.compile(
    rf"""(?<!\w)(?=\S)(?:(?:mrn|acc(?:ession)?|(?:patient|hospital|nhs|record|study|order|job|workstation)\s(?:id|no|number)|ssn|gmc
            |pager|bleep|tel|phone|fax)\b(?:\s(?:number|no))?[\s.:\#]{{1,4}}
            [a-z]{{0,8}}[-(]?\d[\w-]*(?:\)?[ .-]\d{{3,}})*
      | ext(?:ension)?\b(?:\s(?:number|no))?[\s.:\#]{{1,4}}x?(?:\d-)?\d{{3,}}[\d-]*+(?!{UNIT})
      | (?<![\w.])(?:\+\d{{1,3}}[ ]\d{{1,4}}|0\d{{2,4}})[ ]\d{{3,4}}[ ]?\d{{3,4}}\b
      | (?<![\w.+-])[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+
      | (?<![\w.])(?:\(\d{{3}}\)[ ]?|\d{{3}}[-.])\d{{2,3}}[-.]\d{{4}}\b
      | (?<![\w.])\d+(?:\.\d+){{4,}}
      | (?<![\w.])\#?(?:[a-z]{{1,4}}-?\d{{6,}}|\d{{7,}})\w*+(?!{UNIT}))""",
    re.IGNORECASE | re.VERBOSE,
)
_TOKEN = re.compile(rf"(?<![\w.])\w++(?:[-./]\w+)*+(?!{UNIT})", re.IGNORECASE)
_LEVEL_OR_DECIMAL = re.compile(r"[ctls]\d\d?(?:[-/][ctls]?\d\d?)*|\d+\.\d+|\d\d?[-/]\d\d?")
_SHORTEST_ID = 4  # A shorter one is more likely a count or a level.


def tag_dates_and_ids(text: str, ids: Iterable[str]) -> str:
    """`ids` are those known to belong to the report; others are found by their label or their shape."""
    known = {
        spelling
        for each in ids
        for spelling in (each.casefold(), each.casefold().lstrip("0"))
        if len(spelling) >= _SHORTEST_ID and re.search(r"\d", spelling) and not _LEVEL_OR_DECIMAL.fullmatch(spelling)
    }
    folded = text.casefold()
    if present := [spelling for spelling in known if spelling in folded]:
        for spaced in (spelling for spelling in present if " " in spelling):
            text = re.sub(rf"(?<![\w.]){re.escape(spaced)}\b(?!{UNIT})", NUMBER, text, flags=re.IGNORECASE)
        text = _TOKEN.sub(lambda token: NUMBER if token[0].casefold() in known else token[0], text)
    text = _TWO_DIGIT_YEAR.sub(_tag_unless_counting, _DATE.sub(DATE, text))
    text = _AFTER_PREPOSITION.sub(lambda found: (found["lead"] or found["other"]) + DATE, text)
    return _BARE_YEAR.sub(DATE, _IDENTIFIER.sub(NUMBER, _TIME.sub(DATE, text)))


def _tag_unless_counting(found: re.Match[str]) -> str:
    """Ribs 8/9/10 are no date."""
    before = found.string[max(0, found.start() - 40) : found.start()].rpartition(". ")[2]
    after = found.string[found.end() : found.end() + 25].partition(". ")[0]
    first, second, third = int(found[1]), int(found[3]), int(found[4])
    named = _COUNTED.search(before) or after.lower().startswith(" rib")
    neighbours = second - first == third - second == 1 and third <= 12 and _RIBS.search(f"{before} {after}")
    counting = (named and first < second < third) or (neighbours and not _LEADS_TO_DATE.search(before))
    return found[0] if counting else DATE
