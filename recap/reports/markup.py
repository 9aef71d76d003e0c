"""Plain text from a report that is RTF or HTML, or carries HL7's or a workbook's escapes."""

import html
import re
from collections.abc import Sequence

from striprtf.striprtf import rtf_to_text

from recap.core.files import decode_text
from recap.core.tabular.cells import with_plain_newlines

# HL7 version 2, chapter 2, "Use of escape sequences in text fields", with the default delimiters.
_ESCAPE = re.compile(
    r"\\(?:(?P<letter>[FSTREHN])|[Xx](?P<bytes>(?:[0-9A-Fa-f]{2})+)|\.(?P<command>br|sp|fi|nf|in|ti|sk|ce) ?[+-]?\d*"
    r"|[CM][0-9A-F]{4,6}|Z\w{1,32})\\"
)
_MEANINGS = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "br": "\n", "ce": "\n", "sp": "\n\n", "sk": " "}
# A tilde repeats the field, and so ends a line, unless it means "about", as in "~4 cm".
_REPETITION = re.compile(r"~(?:(?<=[.:]~)|(?! ?\d+(?![.)] [A-Za-z]|\d)))")
_RTF = re.compile(r"\{\\rtf")
_ESCAPED_RTF = "{\\E\\rtf"
_BRACE = re.compile(r"\\[\\{}]|[{}]")
# Known tags only, so that "<5 mm" and "<left> base" stay.
_BLOCK_TAGS = "p|div|tr|li|ul|ol|table|tbody|thead|h[1-6]|hr|pre|html|head|body|section"
_INLINE_TAGS = "b|i|u|em|strong|span|font|a|sub|sup|small|center|img|meta|link|o:p"
_HTML = re.compile(
    rf"""<(?:/?(?:(?P<line>br)|(?P<block>{_BLOCK_TAGS})|(?P<cell>t[dh])|{_INLINE_TAGS})(?:\s+[\w:-]+\s*=[^<>]*+|\s*/?)
    |!doctype[^<>]*+|!--[^<]*?--|(?P<hidden>style|script|title)\b[^<>]*+>[^<]*+</(?P=hidden))>""",
    re.IGNORECASE | re.VERBOSE,
)
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{2,5}|#x[0-9a-fA-F]{2,4});")


def without_layout_codes(text: str) -> str:
    """With plain line breaks and spaces, and without HTML. `_x000D_` is a carriage return, after a workbook."""
    text = with_plain_newlines(re.sub("_x000[dD]_", "\r", _TERMINAL_COLOUR.sub("", text)))
    text = _HTML.sub(lambda tag: "\n" if tag["line"] else "\n\n" if tag["block"] else " " * bool(tag["cell"]), text)
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).replace("\xa0", " ")


def holds_html(text: str) -> bool:
    return bool(_HTML.search(text) or _ENTITY.search(text))


def plain_text(lines: Sequence[str]) -> str:
    """Raises ValueError for RTF that is cut short."""
    lines = [without_layout_codes(line.removesuffix("_x000D_")) for line in lines]
    text = " \n".join(lines)  # RTF ignores line breaks, and a table's cells have lost their last space.
    if _ESCAPED_RTF in text:
        text = _unescape(text)
    elif not _RTF.search(text):
        return "\n".join(map(_from_hl7, lines)).strip()
    # An addendum may follow as a document of its own, or as plain text.
    parts, done = [], 0
    while rtf := _RTF.search(text, done):
        end = _end_of_rtf(text, rtf.start())
        parts += [_from_hl7(text[done : rtf.start()]), _from_rtf(text[rtf.start() : end])]
        done = end
    parts.append(_from_hl7(text[done:].strip("}\0 \n")))
    return "\n".join(filter(None, map(str.strip, parts)))


def _from_hl7(text: str) -> str:
    return _unescape(_REPETITION.sub("\n", text))


def _end_of_rtf(text: str, start: int) -> int:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return brace.end()
    raise ValueError("the RTF is cut short")


def _from_rtf(text: str) -> str:
    try:
        text = rtf_to_text(text, errors="replace")
    except (LookupError, ValueError, OverflowError) as error:
        raise ValueError("the RTF is damaged") from error
    # RTF spells a rare character as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "\n".join(line.strip() for line in text.replace("\xad", "").replace("\0", "").split("\n")).strip()


def _unescape(text: str) -> str:
    return with_plain_newlines(_ESCAPE.sub(_meaning, text))


def _meaning(escape: re.Match[str]) -> str:
    if escape["bytes"]:
        return decode_text(bytes.fromhex(escape["bytes"]))
    return _MEANINGS.get(escape["letter"] or escape["command"], "")
