"""A table as it is laid out, before it takes a format. All its strings are plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

from recap.experiments.tables.results import Figure

Cell = Figure | int | str | None


def marked(title: str, marks: Sequence[str]) -> str:
    return f"{title} ({', '.join(marks).upper()})" if marks else title


@dataclass(frozen=True)
class Line:
    """One row, with a cell for each column."""

    label: str
    cells: Sequence[Cell]
    group: str = ""  # A heading that neighbouring lines share.


@dataclass(frozen=True)
class ResultsTable:
    """All that a format needs to write one table."""

    name: str  # Of its files.
    title: str
    corner: str
    columns: Sequence[str]
    lines: Sequence[Line]
    notes: Sequence[str] = ()
    marks: Sequence[str] = ()  # "trial", "synthetic", "contaminated".
    signature: str = ""

    @property
    def caption(self) -> str:
        return marked(self.title, self.marks)


@dataclass(frozen=True)
class LeftOut:
    """A table that does not apply, and why."""

    name: str
    title: str
    reason: str

    def __str__(self) -> str:
        return f"{self.title} is left out: {self.reason}."
