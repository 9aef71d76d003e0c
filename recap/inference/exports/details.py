"""The side and size that a draft's text gives a finding. Stage 1 guesses more than the text dares to say."""

from typing import Literal

from recap.inference.draft import Draft, DraftObservation
from recap.reports.details import read_details

Kind = Literal["side", "size"]
KINDS: tuple[Kind, ...] = ("side", "size")


def stated(report: str, finding: str, kind: Kind) -> str | None:
    """In the words of a correction. None also for several sizes."""
    first, *others = sorted(read_details(report).get((finding, kind), ())) or [""]
    return (("both" if kind == "side" else None) if others else first) or None


def agreed_details(draft: Draft, found: DraftObservation) -> dict[Kind, str]:
    """Those of a present finding on which its observation and the text agree. Only they are coded."""
    own = {"side": found.side, "size": found.size} if found.status == "positive" else {}
    return {
        kind: value for kind in KINDS if (value := own.get(kind)) and value == stated(draft.report, found.name, kind)
    }
