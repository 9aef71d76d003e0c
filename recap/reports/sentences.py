"""Sentence splitting, for raw reports and for cleaned model output."""

import re

_BOUNDARY = re.compile(
    r"""(?<=[a-z]\?) \s (?! (?:no|nil|none|neg|negative|absent|yes|possibly|(?:not[ ])?(?:present|seen)) (?:[.,;\n]|$) )
    | [.!;\n](?:
        (?<=\.) (?!\d) (?<!\bvs\.) (?<!\bdr\.) (?<!\bapprox\.) (?<!\b[ap]\.m\.) (?<!\be\.g\.) (?<!\bi\.e\.)
            (?<!\bneg\.(?=[ ]for)) (?<!\b(?:pulm|poss|prob|susp|prev|resp|incl)\.) (?<!\b(?:[lr]t|sl)\.)
            (?<!\bv\.) (?<!\.(?=,)) (?!(?<=\b[aeip]\.)[egm]\.)
      | (?<=[a-z]{2}\.) (?=\d)
      | (?<=[!;])
      | (?<=\n) [ \t\r]{0,20} (?: \n | [-*•][ ] | (?=\d{1,2}[.)][ ]) | (?=[a-z][a-z /]{2,30}:) )
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_LETTER = re.compile(r"[^\W\d_]")


def split_sentences(report: str) -> list[str]:
    """Without their full stops. A lone line break is a hard wrap, unless a heading or a list item follows."""
    return [" ".join(part.split()) for part in _BOUNDARY.split(report) if _LETTER.search(part)]
