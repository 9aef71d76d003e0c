"""Labellers read the 14 observations from reports."""

from collections.abc import Callable, Sequence
from typing import Protocol

from recap.core.errors import unknown_name
from recap.core.labellers.rules import RuleLabeller
from recap.core.studies.observations import Labels


class Labeller(Protocol):
    @property
    def name(self) -> str:
        """Carries a version, since it goes into the signature of every score."""

    def label(self, reports: Sequence[str]) -> list[Labels]: ...


_LABELLERS: dict[str, Callable[[], Labeller]] = {"rules": RuleLabeller}


def load_labeller(name: str = "rules") -> Labeller:
    """Also takes the versioned name that a corpus or a signature records."""
    if name == RuleLabeller.name:
        return RuleLabeller()
    if name not in _LABELLERS:
        raise unknown_name("labeller", name, _LABELLERS)
    return _LABELLERS[name]()
