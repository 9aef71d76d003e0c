"""Tags people's names as PHI: by context (a title, a cue such as "signed by", a degree), and by known names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from recap.reports.deidentification.words import (
    PATIENT,
    STAFF,
    WORD,
    boilerplate_words,
    is_allowlisted,
    word_key,
    word_keys,
    word_list,
)

_DEGREE = r"(?:M\.D|D\.O|R\.N|N\.P|Ph\.D|MD|RN|NP|PA-C|PhD|MBBS|MBChB|FRCR|FRCPC|FRANZCR|(?<=, )DO(?! [A-Z]))\b"
_DEGREES = re.compile(rf"(?=[, ]{{0,2}}[MDRNPF]),?[ ]?\b{_DEGREE}(?:\.?,?[ ]{_DEGREE}){{0,3}}(?:\.(?=,|[ ]+[a-z]))?")
# A signature may be no more than a name and a job title.
_JOB_TITLE = re.compile(
    r"(?:,[ ]|[ ]-[ ]|[ ]\(|\n)(?=[A-Z])(?i:(?:(?:consultant|reporting|staff|attending|senior|specialist|radiology)"
    r"[ ]){0,2}(?:radiologist|radiographer|registrar|resident|fellow))\b\)?(?![ ]*:|[ ][a-z])"
)
_STAFF_LABELS = (
    "physician|radiologist|clinician|provider|doctor|resident|attending|technologist|tech|radiographer|operator"
    "|transcriptionist|consultant|referrer|signature|signed|signer|author|cc"
)
# A name follows. After a title it may be any word; DR is also digital radiography, and MR an examination.
_CUE = re.compile(
    rf"""(?<![\w/])(?=[a-z/])(?:
        (?P<doctor>(?:drs?|prof)\b\.(?:[ ]?med\.)?\s{{0,3}}|(?-i:[Dd]rs?|Prof|Professor)\s{{1,3}})
      | (?P<title>(?-i:M(?:rs?|s|x)\b\.?|Miss|MRS\b\.?|mrs?\b\.?(?=\s))\s{{1,3}})
      | (?P<job>(?:(?-i:DRS?|DOCTOR|Doctor)|nurse|radiographer|technologist)\s{{1,3}})
      | (?P<capital_title>(?-i:M[RS]\.)[ ])
      | (?P<patient>(?:patient(?:['’]s)?[ ]name|patient|name|pt)[ ]?:[ \t]{{0,20}})
      | (?P<staff>
            (?:signed|dictated|transcribed|typed|reported|read|verified|approved|authori[sz]ed|authenticated|interpreted
              |finali[sz]ed|reviewed|requested|ordered|referred|acknowledged|validated|checked|report)
            (?:[ ]off)?\s+by\b[ ]?[:-]?\s{{0,20}}
          | (?:regards|sincerely|faithfully),?\s{{1,20}} | d/w[ ]
          | (?:discussed|communicated|conveyed|relayed|called|telephoned|phoned|spoke|spoken)\s+(?:with|to)\s{{1,3}}
          | (?:{_STAFF_LABELS})(?:[ ]name)?(?:[ ]?:|(?<=author)[ ]-)[ \t]{{0,20}} | /s/[ ]?
          | electronically[ ]signed[ ]?:?\s{{1,20}}
        )
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_NEXT_WORD = re.compile(rf"(?P<gap>(?:[.,^]|[ ]and|[ ]&)?[ ]{{0,2}}\n?)(?P<word>{WORD.pattern})")
_LAST_WORDS = re.compile(rf"\b(?:(?:\b[A-Z]\.[ ]?|{WORD.pattern},?[ ]){{0,3}}){WORD.pattern}$")
_WHOLE_NAME = re.compile(rf"(?:^|(?<=\n)|(?<=\.[ ]))(?:[A-Z]\.[ ]?|{WORD.pattern}[ ]){{1,3}}{WORD.pattern}$")
_ENDS_A_NAME = re.compile(r"[ ]*(?:$|[\n.,;:()\ufdd0-\ufdd3]|(?:at|on|by|was|were|who|has|and|MD|RN)\b)", re.IGNORECASE)
_PARTICLES = frozenset({"al", "bin", "da", "de", "del", "della", "den", "der", "di", "dos", "du", "el", "la", "le"})
_PARTICLES |= {"van", "von", "st"}
_AFFIXES = frozenset({"dr", "mr", "mrs", "ms", "miss", "prof", "md", "rn", "jr", "sr", "ii", "iii", "phd"})
_LONGEST_NAME = 6  # In words.
_WITHIN_A_NAME = re.compile(rf"(?:,?\s{{1,2}}|\^)(?:[A-Z]\.?\s)?(?:(?:{'|'.join(sorted(_PARTICLES))})\s){{0,2}}")


def name_words(names: Iterable[str]) -> frozenset[str]:
    """The keys of the words in names, however those are written: FAMILY^GIVEN, "Family, Given" or "Dr G. Family"."""
    return frozenset().union(*map(_words_of, names))


@lru_cache(maxsize=4096)
def _words_of(name: str) -> frozenset[str]:
    keys = (key for word in WORD.findall(name) for key in word_keys(word))
    # XXXX stands for every word that an earlier program took out.
    return frozenset(key for key in keys if len(key) > 1 and key.strip("x") and key not in _AFFIXES)


def tag_cued_names(text: str) -> tuple[str, dict[str, list[str]]]:
    """Tags the names that follow a title or a cue, or precede a degree. Also returns them, by their tag."""
    names: dict[str, list[str]] = {STAFF: [], PATIENT: []}
    pieces, done = [], 0
    for start, end, tag in sorted([*_after_cues(text), *_before_degrees(text), *_before_job_titles(text)]):
        names[tag].append(text[start:end])
        pieces += [text[done:start], tag] if start >= done else []
        done = max(done, end)
    return "".join([*pieces, text[done:]]), names


def spellings_in(text: str) -> dict[str, set[str]]:
    """The words of a text, by their keys and by those of their hyphenated parts."""
    spellings = defaultdict(set)
    for word in set(WORD.findall(text)):
        for key in word_keys(word):
            spellings[key].add(word)
    return spellings


def tag_known_names(text: str, words: Iterable[str], tag: str, *, capitalised_only: bool = False) -> str:
    """Tags these words of names. One that reports also use goes only beside another."""
    names = {
        word for word in words if not (word.islower() and (capitalised_only or is_allowlisted(word) or len(word) < 3))
    }
    if not names or (len(names) == 1 and all(map(is_allowlisted, names))):
        return text
    runs: list[list[re.Match[str]]] = []
    for word in WORD.finditer(text):
        if word[0] not in names:
            continue
        if runs and _WITHIN_A_NAME.fullmatch(text, runs[-1][-1].end(), word.start()) and _continues(runs[-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    for run in reversed(runs):
        if any(not is_allowlisted(word[0]) for word in run) or (len(run) > 1 and all(w[0].istitle() for w in run)):
            text = text[: run[0].start()] + tag + text[run[-1].end() :]
    return text


def _continues(run: list[re.Match[str]], word: re.Match[str]) -> bool:
    """In "JOHN SMALL\\nSMALL EFFUSION" the name ends with the line."""
    repeated = any(word_key(word[0]) == word_key(earlier[0]) for earlier in run)
    apart = "\n" in word.string[run[-1].end() : word.start()] and not _closes_clause(word.string, word.end())
    return not (is_allowlisted(word[0]) and (repeated or apart))


def _closes_clause(text: str, position: int) -> bool:
    return text[position : position + 1] in ("", ",", ".")


def _after_cues(text: str) -> Iterator[tuple[int, int, str]]:
    for cue in _CUE.finditer(text):
        kind = cue.lastgroup
        end = _end_of_name(text, cue.end(), titled=kind in ("doctor", "title"))
        if end > cue.end():
            start = cue.end() if kind in ("patient", "staff") else cue.start()
            yield start, end, PATIENT if kind in ("title", "capital_title", "patient") else STAFF


def _end_of_name(text: str, start: int, *, titled: bool) -> int:
    end, previous = start, ""
    for _ in range(_LONGEST_NAME):
        found = _NEXT_WORD.match(text, end)
        if found is None or (not previous and found["gap"].strip()):
            break
        word, gap = found["word"], found["gap"]
        if "." in gap and len(previous) > 1 and previous.lower() not in (*_AFFIXES, "st"):
            break  # The sentence has ended.
        if word.lower() in _PARTICLES or (len(word) == 1 and word.isupper() and gap.strip() in ("", ".")):
            belongs = word not in ("A", "I") or text[found.end() : found.end() + 1] == "."
        elif titled and (not previous or previous.lower() in _PARTICLES):
            belongs = word.lower() not in word_list("boilerplate") or word.istitle()
        elif is_allowlisted(word):
            ends = _ENDS_A_NAME.match(text, found.end()) or (not previous and _is_name_next(text, found.end()))
            ends = ends and ("\n" not in gap or _closes_clause(text, found.end()))
            belongs = bool(word[0].isupper() and word.lower() in word_list("ambiguous") and ends)
        else:
            # After a line or a comma, a lone capital may as well open a sentence.
            apart = previous and ("\n" in gap or "," in gap)
            ends = _ENDS_A_NAME.match(text, found.end()) or _is_name_next(text, found.end())
            belongs = (word[0].isupper() or (previous.islower() and gap == " ")) and bool(ends or not apart)
        if not belongs:
            break
        end, previous = found.end(), word
    return end


def _is_name_next(text: str, start: int) -> bool:
    found = _NEXT_WORD.match(text, start)
    if found is None or found["gap"] not in (" ", ", ", "^"):
        return False
    return found["word"][0].isupper() and not is_allowlisted(found["word"])


def _before_degrees(text: str) -> Iterator[tuple[int, int, str]]:
    for degrees in _DEGREES.finditer(text):
        start = degrees.start()
        if before := _LAST_WORDS.search(text, max(0, start - 80), start):
            for position, word in enumerate(reversed(list(WORD.finditer(text, *before.span())))):
                ambiguous = word[0].lower() in word_list("ambiguous") and (not position or word[0].istitle())
                named = word[0][0].isupper() and (len(word[0]) == 1 or ambiguous or not is_allowlisted(word[0]))
                if word[0].lower() in boilerplate_words() - {"a", "i"} or not (named or word[0] in _PARTICLES):
                    break
                start = word.start()
        if start < degrees.start():
            yield start, degrees.end(), STAFF


def _before_job_titles(text: str) -> Iterator[tuple[int, int, str]]:
    """Two words or more, which are all that the line or the sentence holds."""
    for job in _JOB_TITLE.finditer(text):
        if name := _WHOLE_NAME.search(text, max(0, job.start() - 80), job.start()):
            words = [word for word in WORD.findall(name[0]) if len(word) > 1 and word not in _PARTICLES]
            ordinary = [word.lower() for word in words if is_allowlisted(word)]
            named = len(ordinary) < len(words) and word_list("ambiguous").issuperset(ordinary)
            if named and all(word[0].isupper() for word in words):
                yield name.start(), job.end(), STAFF
