"""Labellers read the 14 observations from reports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from recap.core.errors import RecapError, unknown_name
from recap.core.labellers.chexbert.labeller import ChexbertLabeller
from recap.core.labellers.rules import RuleLabeller
from recap.core.studies.observations import Labels


class Labeller(Protocol):
    @property
    def name(self) -> str:
        """Carries a version, since it goes into the signature of every score."""

    def label(self, reports: Sequence[str]) -> list[Labels]: ...


def load_labeller(name: str = "rules") -> Labeller:
    """`rules` (also by its versioned name), `chexbert` from the hub, or `chexbert:PATH`."""
    if name in ("rules", RuleLabeller.name):
        return RuleLabeller()
    kind, colon, path = name.partition(":")
    if kind.lower() != "chexbert":
        raise unknown_name("labeller", name, ("rules", "chexbert", "chexbert:PATH"))
    if colon and not path:
        raise RecapError(
            "The labeller 'chexbert:' names no checkpoint. Write chexbert:PATH, or chexbert for the hub's."
        )
    return ChexbertLabeller(Path(path).expanduser() if path else None)
