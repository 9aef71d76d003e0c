"""Plain text from a report that is RTF, carries HL7's escapes, or both."""

import re
from collections.abc import Sequence

from striprtf.striprtf import rtf_to_text

from recap.core.files import decode_text

# HL7 version 2, chapter 2, "Use of escape sequences in text fields", with the default delimiters.
_ESCAPE = re.compile(
    r"\\(?:(?P<letter>[FSTREHN])|[Xx](?P<bytes>(?:[0-9A-Fa-f]{2})+)|\.(?P<command>br|sp|fi|nf|in|ti|sk|ce) ?[+-]?\d*"
    r"|[CM][0-9A-F]{4,6}|Z\w{1,32})\\"
)
_MEANINGS = {"F": "|", "S": "^", "T": "&", "R": "~", "E": "\\", "br": "\n", "ce": "\n", "sp": "\n\n", "sk": " "}
# A tilde repeats the field, and so ends a line, unless it means "about", as in "~4 cm".
_REPETITION = re.compile(r"~(?! ?\d+(?![.)] [A-Za-z]|\d))")
_RTF = re.compile(r"\s*\{\\(?P<escaped>E\\)?rtf")


def plain_text(lines: Sequence[str]) -> str:
    """Raises ValueError for RTF that is cut short."""
    rtf = _RTF.match(next(filter(str.strip, lines), ""))
    if rtf is None:
        return "\n".join(_unescape(_REPETITION.sub("\n", line)) for line in lines).strip()
    text = " \n".join(lines)  # RTF ignores line breaks, and a table's cells have lost their last space.
    text = _unescape(text) if rtf["escaped"] else text
    groups = re.sub(r"\\[\\{}]", "", text)
    if groups.count("{") > groups.count("}"):
        raise ValueError("the RTF is cut short")
    try:
        text = rtf_to_text(text, errors="replace")
    except (LookupError, ValueError, OverflowError) as error:
        raise ValueError("the RTF is damaged") from error
    # RTF spells a rare character as two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return "\n".join(line.strip() for line in text.replace("\xad", "").replace("\0", "").split("\n")).strip()


def _unescape(text: str) -> str:
    return _ESCAPE.sub(_meaning, text).replace("\r\n", "\n").replace("\r", "\n")


def _meaning(escape: re.Match[str]) -> str:
    if escape["bytes"]:
        return decode_text(bytes.fromhex(escape["bytes"]))
    return _MEANINGS.get(escape["letter"] or escape["command"], "")
