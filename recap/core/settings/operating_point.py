"""The trade between precision and recall that a user asks of a trained model."""

import re
from dataclasses import dataclass

from recap.core.errors import RecapError

BEST_F1 = "f1"
_STATED = re.compile(r"(precision|recall)\s*[=:]\s*(\d*\.?\d+)")


@dataclass(frozen=True)
class OperatingPoint:
    """The best F1, or for each finding a stated precision or recall on held-out studies."""

    measure: str = BEST_F1
    value: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "OperatingPoint":
        if (spelt := text.strip().lower()) == BEST_F1:
            return cls()
        if (stated := _STATED.fullmatch(spelt)) and 0 < float(stated[2]) <= 1:
            return cls(stated[1], float(stated[2]))
        raise RecapError(
            f"{text!r} is no operating point. Write f1, or a precision or recall above 0 and up to 1, as in "
            "precision=0.5 or recall=0.8."
        )
