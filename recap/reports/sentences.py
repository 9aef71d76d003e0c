"""Sentence splitting, for raw reports and for cleaned model output."""

import re

# Every alternative opens with one character of the leading class, which lets the search skip all the others.
_BOUNDARY = re.compile(
    r"""[.!?;\n](?:
        (?<=\.) (?!\d) (?<!\bvs\.) (?<!\bdr\.) (?<!\bapprox\.) (?<!\b[ap]\.m\.) (?<!\be\.g\.) (?<!\bi\.e\.)
            (?!(?<=\b[aeip]\.)[egm]\.)
      | (?<=[a-z]{2}\.) (?=\d)
      | (?<=[!;])
      | (?<=[a-z]\?) (?!\w)
      | (?<=\n) [ \t\r]{0,20} (?: \n | [-*•][ ] | (?=\d{1,2}[.)][ ]) | (?=[a-z][a-z /]{2,30}:) )
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_LETTER = re.compile(r"[^\W\d_]")


def split_sentences(report: str) -> list[str]:
    """Without their closing marks. A lone line break is a hard wrap, unless a heading or a list item follows."""
    return [" ".join(part.split()) for part in _BOUNDARY.split(report) if _LETTER.search(part)]
