"""Scrubs PHI from one report, or from all of a source's. Some may survive."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from itertools import chain, repeat
from typing import TypeVar

from recap.reports.deidentification.dates_and_ids import tag_dates_and_ids
from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.deidentification.initials import without_initials
from recap.reports.deidentification.names import name_words, spellings_in, tag_cued_names, tag_known_names
from recap.reports.deidentification.redaction import redact
from recap.reports.deidentification.words import PATIENT, STAFF, TAG, WORD, is_allowlisted, word_key
from recap.reports.markup import holds_html, without_layout_codes

Key = TypeVar("Key")
_Tagged = tuple[str, Mapping[str, list[str]]]  # The tagged text, and the names that cues gave away, by their tag.

SCRUBBED = "reports that lost a name, an id, a date, a signature or a notification"


def scrub_report(text: str, known: Identifiers | None = None) -> str:
    """The report without signatures, notifications, dates, names and ids. One that has none comes back as it is."""
    known = known or Identifiers()
    return _tag_by_name_and_redact(text, _tag_by_pattern(text, known), known, frozenset())


def scrub_reports(
    reports: Mapping[Key, tuple[str, Identifiers]], *, spread: Callable[..., Iterator] = map
) -> dict[Key, str]:
    """As `scrub_report`, but someone who signs or is told in one report, or is staff in one header, goes from all.

    `spread` is `map`, or a process pool's.
    """
    texts, known = [text for text, _ in reports.values()], [each for _, each in reports.values()]
    tagged = list(spread(_tag_by_pattern, texts, known))
    staff = _staff_words(tagged, {name for each in known for name in each.staff_names})
    return dict(zip(reports, spread(_tag_by_name_and_redact, texts, tagged, known, repeat(staff)), strict=True))


def _staff_words(tagged: Sequence[_Tagged], listed: Set[str]) -> set[str]:
    """A cue can catch an ordinary word that no list holds, which must not vanish from every report.

    Such a word is in lower case somewhere or, where reports are in capitals, stands more often alone than after a cue.
    """
    cued = Counter(word for _, found in tagged for word in name_words(found[STAFF]))
    certain = name_words(listed)
    staff = {word for word in (*cued, *certain) if len(word) > 2 and not is_allowlisted(word)}
    if staff:
        uses = Counter[str]()
        for token, count in Counter(chain.from_iterable(text.split() for text, _ in tagged)).items():
            for word in WORD.findall(token):
                uses[word] += count
        for word, count in uses.items():
            key = word_key(word)
            if word.islower() or (word.isupper() and key not in certain and count > cued[key]):
                staff.discard(key)
    return staff


def _tag_by_pattern(text: str, known: Identifiers) -> _Tagged:
    return tag_cued_names(tag_dates_and_ids(without_initials(_normalise(text)), known.ids))


def _tag_by_name_and_redact(text: str, first_pass: _Tagged, known: Identifiers, staff: Set[str]) -> str:
    tagged, found = first_pass
    spellings = spellings_in(tagged)
    # A name from a header is certain. One that was only inferred must have its capital.
    for keys, tag, inferred in (
        (name_words(known.patient_names), PATIENT, False),
        (name_words(known.staff_names), STAFF, False),
        (name_words(found[PATIENT]), PATIENT, True),
        (name_words(found[STAFF]), STAFF, True),
        (staff, STAFF, True),
    ):
        words = [word for key in filter(keys.__contains__, spellings) for word in spellings[key]]
        tagged = tag_known_names(tagged, words, tag, capitalised_only=inferred)
    scrubbed = redact(tagged)
    unchanged = scrubbed == _normalise(text) and not holds_html(text)
    return text if unchanged else scrubbed.strip()


def _normalise(text: str) -> str:
    # An accent of its own would end a word.
    return TAG.sub("", unicodedata.normalize("NFC", without_layout_codes(text)))
