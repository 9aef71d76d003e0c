"""Report labellers, which extract CheXpert's 14 observations from text: built-in rules, or CheXbert."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from recap.core.console import progress
from recap.core.errors import RecapError, unknown_name
from recap.core.studies.observations import Labels
from recap.reports.labellers.chexbert.labeller import ChexbertLabeller
from recap.reports.labellers.rules import RuleLabeller

_BATCH_SIZE = 512


class Labeller(Protocol):
    """Gives each report 14 labels: positive, negative, uncertain or unmentioned."""

    @property
    def name(self) -> str:
        """Carries a version, since it goes into the signature of every score."""

    def label(self, reports: Sequence[str]) -> list[Labels]: ...


def label_distinct(labeller: Labeller, reports: Iterable[str]) -> dict[str, Labels]:
    """Each text once, with a progress bar. Sorting by length spares CheXbert its padding."""
    distinct = sorted(set(reports), key=lambda report: (len(report), report))
    labels: dict[str, Labels] = {}
    with progress("Labelling reports", len(distinct)) as advance:
        for start in range(0, len(distinct), _BATCH_SIZE):
            batch = distinct[start : start + _BATCH_SIZE]
            labels.update(zip(batch, labeller.label(batch), strict=True))
            advance(len(batch))
    return labels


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
