"""Reports and comparisons as the pages put them."""

import re

from recap.core.studies.observations import NEGATIVE, NO_FINDING, POSITIVE, SUPPORT_DEVICES, UNCERTAIN
from recap.core.text.readable import readable
from recap.experiments.review.errors import SAMPLE, ErrorType, Statement
from recap.inference.exports.wording import change_name, plain
from recap.reports.labellers.reading import read_sentence
from recap.reports.sentences import split_sentences

TITLES = {
    ErrorType.MISSED: "Missed",
    ErrorType.INVENTED: "Invented",
    ErrorType.WRONG_SIDE: "Wrong side",
    ErrorType.SIDE_LEFT_OUT: "Side left out",
    ErrorType.WRONG_RESOLVED_SIDE: "Wrong side resolved",
    ErrorType.WRONG_SIZE: "Wrong size",
    ErrorType.SIZE_LEFT_OUT: "Size left out",
    ErrorType.WRONG_DIRECTION: "Wrong direction",
    SAMPLE: "Random sample",
}
MEANINGS = {
    ErrorType.MISSED: "The reference has the finding, and the draft does not.",
    ErrorType.INVENTED: "The draft has the finding, and the reference does not.",
    ErrorType.WRONG_SIDE: "Both have the finding, on different sides. One side for both counts too.",
    ErrorType.SIDE_LEFT_OUT: "Both have the finding, and only the reference gives its side.",
    ErrorType.WRONG_RESOLVED_SIDE: "Both say that the finding has gone, but from different sides.",
    ErrorType.WRONG_SIZE: "Both have the finding, in different sizes: mild or small, moderate, and severe or large.",
    ErrorType.SIZE_LEFT_OUT: "Both have the finding, and only the reference gives its size.",
    ErrorType.WRONG_DIRECTION: "Both say how the finding has changed since the prior, and they differ.",
    SAMPLE: "Right or wrong, from the studies in which either report has the finding.",
}
MEANINGS_OF_NORMAL = {
    ErrorType.MISSED: "The reference is normal, and the draft reports a finding.",
    ErrorType.INVENTED: "The draft is normal, and the reference reports a finding.",
    SAMPLE: "Right or wrong, from the studies in which either report is normal.",
}
_LABELS = {POSITIVE: "present", UNCERTAIN: "uncertain", NEGATIVE: "denied", None: "not mentioned"}


def verdict(statement: Statement, finding: str) -> str:
    if finding == NO_FINDING:
        return "normal" if statement.present else "not normal"
    sides = sorted(statement.sides or statement.resolved_sides)
    side = "both sides" if len(sides) > 1 else "".join(sides)
    size = " and ".join(sorted(statement.sizes or ()))
    return ", ".join(filter(None, (_LABELS[statement.label], side, size, change_name(statement.direction or ""))))


def as_prose(draft: str) -> str:
    """Tokens become what `recap report` prints. Another system's prose stays as it is."""
    return readable(draft) if "." in draft.split() else draft


def marked(report: str, finding: str) -> list[tuple[str, bool]]:
    """The whole report in pieces, each with whether it is a sentence about the finding."""
    text, pieces, position, searched = plain(report), [], 0, 0
    for sentence in split_sentences(text):
        found = re.compile(r"\s+".join(map(re.escape, sentence.split()))).search(text, searched)
        if found is None:
            continue
        searched = found.end()
        if _is_about(sentence, finding):
            pieces += [(text[position : found.start()], False), (found[0], True)]
            position = searched
    return [*pieces, (text[position:], False)]


def _is_about(sentence: str, finding: str) -> bool:
    """A sentence bears on No Finding if it reports anything abnormal."""
    mentions = read_sentence(sentence).mentions
    if finding == NO_FINDING:
        return any(mention.label != NEGATIVE and mention.finding != SUPPORT_DEVICES for mention in mentions)
    return any(mention.finding == finding for mention in mentions)
