"""Redacts a tagged report: drops signatures and notifications, and mends the sentences that lose a tag."""

import re
from collections.abc import Iterator

from recap.reports.deidentification.words import (
    DATE,
    PATIENT,
    STAFF,
    TAG,
    TAGS,
    UNIT,
    WORD,
    boilerplate_words,
    clinical_words,
    is_allowlisted,
    is_boilerplate,
    word_list,
)
from recap.reports.labellers.lexicon import find_terms, is_clinical
from recap.reports.labellers.rules import mentions

_SECTION = r"(?:findings?|impressions?|conclusions?|addendum|comparisons?|history|indications?|technique|notification)"
_HEADER = re.compile(
    rf"(?:^|(?<=[.{TAGS}] ))[ \t]{{0,40}}+{_SECTION}[ ]?:|\b(?-i:FINDINGS|IMPRESSION|CONCLUSION):"
    rf"|^[ \t]*+{_SECTION}[ \t]*+$(?!\n(?:were|was|are|discussed|communicated)\b)",
    re.IGNORECASE | re.MULTILINE,
)
# A line break ends a sentence unless the line is plainly wrapped.
_BOUNDARY = re.compile(
    rf"""(?=[.!?;\n])(?:(?<!\bvs)(?<!\bapprox)(?<!\be\.g)(?<!\bi\.e)[.!?;]+[)"]?(?:\s+|$|(?=(?-i:[A-Z][a-z])))
      | \n[ \t\r]*\n\s*
      | (?<!\bwith)(?<!\bto)(?<!\bby)(?<!\band)(?<!\bof)(?<!\bthe)(?<!\bwas)(?<!\bwere)(?<!,)
        \n[ \t]*(?=(?-i:[A-Z{TAGS}*-])|\d[.)][ ]))""",
    re.IGNORECASE | re.VERBOSE,
)
_SIGNATURE = re.compile(
    rf"""\b(?:(?:electronically|digitally|e-)\s*(?:signed|verified|approved|authenticated|reviewed)
        | electronic\s+signature
        | (?:signed|dictated|transcribed|authenticated|finali[sz]ed)(?:\s+off)?
          (?:\s+by\b|\s*:|(?:\s+(?:on|at))?\s+[{TAGS}])
        | (?:typed|reported|read|verified|approved|authori[sz]ed|interpreted|reviewed|validated)\s+by\s*[:{STAFF}]
        | I(?:,[^,]{{1,40}},)?\s+(?:have\s+)?(?:personally\s+)?(?:reviewed|attest)\b | attestation\b
    ) | (?<!\w)/s/""",
    re.IGNORECASE | re.VERBOSE,
)
_NOTIFICATION = re.compile(
    r"""\b(?:(?P<sure>notified|paged|telephoned|phoned|relayed|read[\s-]?back|made\s+aware|discussed\s+with
            |d/w|informed(?!\s+consent)|told|alerted|message\s+(?:was\s+)?left
            |(?:communicated|conveyed)\s+to|(?:results?|findings?)\s+notification)
        | (?P<likely>discussed|communicated|conveyed|faxed|e-?mailed|acknowledged|called\s+to)
          (?!\s+(?:above|below|in\s+the))
        | (?<!so-)(?<!so\s)called | contacted | aware | spoken? | notification
        | (?:reported|given|sent|provided|phone\s+call|call)\s+to(?!\s+(?:have|be)\b) | (?:reviewed|discussion)\s+with
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_RESULT_WORDS = frozenset({"finding", "findings", "result", "results", "report", "telephone", "phone"})
_PLACES = frozenset({"clinic", "clinical", "hospital", "medical", "medicine", "surgery", "surgical", "primary"})
_CLAUSE_END = re.compile(r".*(?:[,(]|\s[-–—]+\s|\swhich\s)", re.DOTALL)
_MEASUREMENT = re.compile(rf"\d[\d.]*{UNIT}", re.IGNORECASE)
# "The effusion discussed with Dr Mock on 4 March has resolved" must not come to say that there is one.
_PREDICATE = re.compile(
    rf"[{TAGS}](?:\s+(?:yesterday|today|earlier|previously|by\s+(?:tele)?phone))*[\s,)]+"
    r"(?P<said>(?:is|are|has|have|remains?|persists?|appears?|measures?|now)\b)",
    re.IGNORECASE,
)
_PASSIVE = re.compile(r"\b(?:was|were|been|is|are)\s*$", re.IGNORECASE)
_TAG_RUN = rf"[{TAGS}](?:(?:['’]s)?(?:[\s,]{{0,3}}|\s(?:at|on|and)\s)[{TAGS}])*"
_COMPARED = re.compile(
    rf"\b(since|than|(?:compared|comparison|relative|similar|made)\s+(?:to|with)|(?:\w*changed?|stable|new|improved"
    rf"|worsened|[a-z]+creased)\s+from)\s+(?={DATE}){_TAG_RUN}(?![\s,]*[{TAGS}])"
    r"(?!\s+(?:stud|exam|radiograph|film|image|scan|x-?ray|chest|portable|prior|(?:ct|cxr|pa|ap)\b))",
    re.IGNORECASE,
)
_GAP = re.compile(
    rf"[ \t]?\({_TAG_RUN}\)|(?:\s?\b(?:dated|on|from|of|in|at|by|per|with|to|for)\s+|[ \t]?){_TAG_RUN}(?:['’]s\b)?",
    re.IGNORECASE,
)


def redact(tagged: str) -> str:
    """The report without its tags, signatures and notifications. A finding that shares a sentence with one stays."""
    segments = list(_segments(tagged))
    cues = [None if is_header else _SIGNATURE.search(text) or _notification_cue(text) for text, is_header in segments]
    if not any(cues) and not TAG.search(tagged):
        return tagged
    said = " . ".join(text for (text, _), cue in zip(segments, cues, strict=True) if not cue)
    kept, after_cue = [], False
    for (text, is_header), cue in zip(segments, cues, strict=True):
        indent, ending = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
        blank = ending if "\n" in ending else indent  # So that the headers on either side stay apart.
        if cue and (statement := _without_aside(text, cue)):
            text, cue = statement, None
        elif cue:
            text = "".join(f"{part[0].upper()}{part[1:]}. " for part in _clinical_parts(text, cue, said))
            text = indent + text.rstrip() + ending if text else blank
        elif not is_header and (
            (TAG.search(text) and is_boilerplate(text)) or (after_cue and _is_signature_block(text))
        ):
            text = blank
        else:
            after_cue = after_cue and not text.strip()
        after_cue = after_cue or bool(cue)
        kept.append(_remove_tags(text))
    return "".join(kept).strip()


def _segments(text: str) -> Iterator[tuple[str, bool]]:
    """Sentences and section headers, which add up to the text, each with whether it is a header."""
    start = 0
    for header in [*_HEADER.finditer(text), None]:
        stop = header.start() if header else len(text)
        for end in [*(boundary.end() for boundary in _BOUNDARY.finditer(text, start, stop)), stop]:
            if end > start:
                yield text[start:end], False
            start = end
        if header:
            yield header[0], True
            start = header.end()


def _notification_cue(sentence: str) -> re.Match[str] | None:
    """A verb of telling counts if there is someone to tell: a cavity may have "communicated with" a bronchus."""
    cues = list(_NOTIFICATION.finditer(sentence))
    if not cues:
        return None
    words = set(WORD.findall(sentence.lower()))
    addressed = STAFF in sentence or not words.isdisjoint(word_list("roles") - _PLACES)
    reported = any(cue["likely"] for cue in cues) and not words.isdisjoint(_RESULT_WORDS)
    return cues[0] if addressed or reported or any(cue["sure"] for cue in cues) else None


def _without_aside(sentence: str, cue: re.Match[str]) -> str | None:
    """The sentence, if who was told stands between a finding and what is said of it."""
    subject, predicate = sentence[: cue.start()], _PREDICATE.search(sentence, cue.start())
    if predicate is None or _PASSIVE.search(subject) or not is_clinical(subject):
        return None
    rest = sentence[predicate.start("said") :]
    return None if _NOTIFICATION.search(rest) or _SIGNATURE.search(rest) else f"{subject.rstrip(' ,(')} {rest}"


def _clinical_parts(sentence: str, cue: re.Match[str], said: str) -> Iterator[str]:
    """A clause before the cue stays. Of the rest, only a finding does that the report states nowhere else."""
    clause = _CLAUSE_END.match(sentence, 0, cue.start())
    first = re.sub(r"(?:[\s,(–—-]|\bwhich\b)+$", "", clause[0]).strip() if clause else ""
    keeps_first = is_clinical(first)
    if keeps_first:
        yield first
    rest = sentence[clause.end() if clause and keeps_first else 0 :]
    for index, part in enumerate(map(_clinical_core, TAG.split(_SIGNATURE.sub(STAFF, _NOTIFICATION.sub(STAFF, rest))))):
        if not (part and is_clinical(part)):
            continue
        # After "signed by", one word is more likely a name.
        if (" " in part or not index) if cue.re is _SIGNATURE else _adds_information(part, f"{said} . {first}"):
            yield part


def _adds_information(part: str, said: str) -> bool:
    """Whether it gives a finding, a side or a measurement that `said` lacks."""
    known = {(each.finding, side) for each in mentions(said) for side in (each.side, None)}
    if any((each.finding, each.side) not in known for each in mentions(part)):
        return True
    if set(_MEASUREMENT.findall(part)) - set(_MEASUREMENT.findall(said)):
        return True
    unlabelled = any(term.other == "thing" for term in find_terms(part))  # Such as free air.
    return unlabelled and not set(WORD.findall(part.lower())) <= set(WORD.findall(said.lower()))


def _clinical_core(text: str) -> str:
    """From the first clinical word to the last, without what may be a name."""
    text = WORD.sub(lambda word: "" if word[0].istitle() and not is_allowlisted(word[0]) else word[0], text)
    words = [word for word in WORD.finditer(text) if word[0].lower().split("-")[0] in clinical_words()]
    spans = [found.span() for found in (*words, *_MEASUREMENT.finditer(text))]
    return " ".join(text[min(spans)[0] : max(spans)[1]].split()) if spans else ""


def _is_signature_block(text: str) -> bool:
    """The rest of a signature: a job title, a department, an address."""
    words = WORD.findall(text)
    plain = {word.lower() for word in words if is_allowlisted(word)}
    if plain - boilerplate_words() - word_list("ambiguous") and plain.isdisjoint(word_list("roles")):
        return False  # "Severe Scoliosis", "RECOMMEND CT".
    capitals = all(word[0].isupper() or is_boilerplate(word) for word in words)
    return bool(text.strip()) and (
        is_boilerplate(text) or (capitals and "." not in text[-3:] and not is_clinical(text))
    )


def _remove_tags(text: str) -> str:
    if not TAG.search(text):
        return text
    indent = text[: len(text) - len(text.lstrip())]
    text = re.sub(rf"(?:\b(?:the\s+)?patient,?\s+)?{PATIENT}+", "the patient", text, flags=re.IGNORECASE)
    text = _GAP.sub("", _COMPARED.sub(r"\1 the prior study", text))
    text = re.sub(r",(?=[,.])", "", text).lstrip(" \t\n,:")
    return indent + text[:1].upper() + text[1:] if WORD.search(text) else indent + text[len(text.rstrip()) :]
