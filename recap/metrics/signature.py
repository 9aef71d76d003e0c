"""A score's signature, as in sacrebleu: all that must be equal to compare two scores, as `field:value|field:value`."""

from collections.abc import Mapping
from urllib.parse import unquote

from recap.core.errors import RecapError


def format_signature(fields: Mapping[str, str]) -> str:
    return "|".join(f"{name}:{value.replace('%', '%25').replace('|', '%7C')}" for name, value in fields.items())


def parse_signature(signature: str) -> dict[str, str]:
    fields = [field.partition(":") for field in signature.split("|")]
    if not all(name and colon for name, colon, _ in fields):
        raise RecapError(f"{signature[:80]!r} is not a score's signature. Score the predictions again.")
    return {name: unquote(value) for name, _, value in fields}


def signature_differences(first: str, second: str) -> dict[str, tuple[str, str]]:
    """Each field that differs, with its two values."""
    ours, theirs = parse_signature(first), parse_signature(second)
    values = {name: (ours.get(name, "absent"), theirs.get(name, "absent")) for name in ours | theirs}
    return {name: pair for name, pair in values.items() if pair[0] != pair[1]}


def require_comparable(first: str, second: str, *, what: str = "These scores") -> None:
    if differences := signature_differences(first, second):
        listing = "; ".join(f"{name} ({ours} against {theirs})" for name, (ours, theirs) in differences.items())
        raise RecapError(
            f"{what} cannot be compared, because their signatures differ in {listing}. "
            "Score them on the same studies with the same options."
        )
