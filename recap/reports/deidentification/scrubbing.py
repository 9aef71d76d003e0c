"""Scrubs one report, or all of a source's."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from itertools import chain, repeat
from typing import TypeVar

from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.deidentification.numbers import mark_numbers
from recap.reports.deidentification.people import mark_announced, mark_known, name_words, spellings_in
from recap.reports.deidentification.sentences import without_marks
from recap.reports.deidentification.words import MARK, PATIENT, STAFF, WORD, is_ordinary, word_key
from recap.reports.sections.mimic import with_plain_newlines

Key = TypeVar("Key")
_Marked = tuple[str, Mapping[str, list[str]]]  # The text, and the names that it announced, by their mark.

SCRUBBED = "reports that lost a name, an id, a date, a signature or a notification"


def scrub_report(text: str, known: Identifiers | None = None) -> str:
    """The report without signatures, notifications, dates, names and ids. One that has none comes back as it is."""
    known = known or Identifiers()
    return _finish(text, _mark(text, known), known, frozenset())


def scrub_reports(
    reports: Mapping[Key, tuple[str, Identifiers]], *, spread: Callable[..., Iterator] = map
) -> dict[Key, str]:
    """As `scrub_report`, but someone who signs or is told in one report, or is staff in one header, goes from all."""
    texts, known = [text for text, _ in reports.values()], [each for _, each in reports.values()]
    marked = list(spread(_mark, texts, known))
    staff = _staff_words(marked, {name for each in known for name in each.staff_names})
    return dict(zip(reports, spread(_finish, texts, marked, known, repeat(staff)), strict=True))


def _staff_words(marked: Sequence[_Marked], listed: Set[str]) -> set[str]:
    """A cue can catch an ordinary word that no list holds, which must not vanish from every report.

    Such a word is in lower case somewhere or, where reports are in capitals, stands more often alone than after a cue.
    """
    announced = Counter(word for _, found in marked for word in name_words(found[STAFF]))
    certain = name_words(listed)
    staff = {word for word in (*announced, *certain) if len(word) > 2 and not is_ordinary(word)}
    if staff:
        uses = Counter[str]()
        for token, count in Counter(chain.from_iterable(text.split() for text, _ in marked)).items():
            for word in WORD.findall(token):
                uses[word] += count
        for word, count in uses.items():
            key = word_key(word)
            if word.islower() or (word.isupper() and key not in certain and count > announced[key]):
                staff.discard(key)
    return staff


def _mark(text: str, known: Identifiers) -> _Marked:
    return mark_announced(mark_numbers(_plain(text), known.ids))


def _finish(text: str, announced: _Marked, known: Identifiers, staff: Set[str]) -> str:
    marked, found = announced
    spellings = spellings_in(marked)
    # A name from a header is certain. One that was only inferred must have its capital.
    for keys, mark, inferred in (
        (name_words(known.patient_names), PATIENT, False),
        (name_words(known.staff_names), STAFF, False),
        (name_words(found[PATIENT]), PATIENT, True),
        (name_words(found[STAFF]), STAFF, True),
        (staff, STAFF, True),
    ):
        words = [word for key in filter(keys.__contains__, spellings) for word in spellings[key]]
        marked = mark_known(marked, words, mark, capitalised_only=inferred)
    scrubbed = without_marks(marked)
    return text if scrubbed == _plain(text) else scrubbed


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFC", text)  # An accent of its own would end a word.
    return with_plain_newlines(MARK.sub("", text)).replace("\xa0", " ")
