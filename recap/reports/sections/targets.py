"""Which sections a model learns, and which it reads of a prior report."""

from collections.abc import Mapping, Sequence

from recap.reports.sections.headers import MAIN_SECTIONS
from recap.reports.sections.parser import LAST_PARAGRAPH

INDICATION_TOKENS = 24  # As many as a model reads.


def target_of(sections: Mapping[str, str], names: Sequence[str], *, addendum: bool = False) -> str:
    """Those of the named sections that the report has, in the order named.

    An addendum may state what the report missed, so with `addendum` it belongs to whichever section is learned.
    """
    texts = [text for name in names if (text := sections.get(name))]
    if texts and addendum and "addendum" in sections:
        texts.append(sections["addendum"])
    return " ".join(dict.fromkeys(texts))


def prior_text(sections: Mapping[str, str], names: Sequence[str] = ("findings",)) -> str:
    """The target, or else another section that describes the image. A history of pneumonia is no earlier pneumonia."""
    choices = (names, *((name,) for name in (*MAIN_SECTIONS, LAST_PARAGRAPH)))
    return next(filter(None, (target_of(sections, choice, addendum=True) for choice in choices)), "")
