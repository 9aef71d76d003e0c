"""The error for a mistake that the user can put right."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

Meaning = TypeVar("Meaning")


class RecapError(Exception):
    """Bad input. The message names the file, the cause and the cure; commands print it and exit with status 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> RecapError:
    """The error for a misspelt preset, setting, protocol or the like."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1) or [choice for choice in choices if choice.endswith(f".{name}")]
    guess = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    listing = f" Choose from: {', '.join(choices)}." if len(choices) <= 20 else ""
    return RecapError(f"Unknown {kind} {name!r}.{guess}{listing}")


def missing_extra(feature: str, extra: str) -> RecapError:
    """The error for an optional dependency that is not installed."""
    return RecapError(f"{feature} needs the extra {extra}. In the checkout, run: pip install '.[{extra}]'")


def some_of(names: Iterable[object], limit: int = 5) -> str:
    """`a, b, c and 7 more`, so that a message stays short."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def look_up(kind: str, text: object, known: Mapping[str, Meaning]) -> Meaning:
    """Whatever the letter case, and with a hyphen or an underscore for a space."""
    wanted = " ".join(re.split(r"[\s_-]+", str(text).strip().lower()))
    for name, meaning in known.items():
        if name.lower() == wanted:
            return meaning
    raise unknown_name(kind, str(text), known)
