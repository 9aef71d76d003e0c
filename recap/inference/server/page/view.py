"""What the browser is told of a draft."""

from dataclasses import dataclass

from recap.core.studies.observations import NO_FINDING
from recap.inference.draft import Draft, DraftObservation
from recap.inference.exports.details import stated
from recap.inference.exports.page.rendering import render_explanation
from recap.inference.exports.wording import change_name
from recap.inference.server.page.desk import Progress
from recap.inference.server.page.examples import SYNTHETIC


@dataclass(frozen=True)
class Row:
    """One finding. Its side and size are those of the model's text, and "none" is as in a correction."""

    assessed: bool
    present: bool
    hedged: bool
    side: str
    size: str
    change: str
    likely_side: str  # Stage 1's, with its probability. A model that is not grounded does not write from it.
    probability: float
    threshold: float | None


@dataclass(frozen=True)
class Version:
    """A draft as the model wrote it."""

    text: str
    findings: dict[str, Row]
    changes: list[str]


@dataclass(frozen=True)
class View:
    """The model's own draft, the corrected one, and the text that the reader is to see."""

    model: str
    first: Version
    corrected: Version
    text: str
    follow_up: bool
    warnings: list[str]
    explanation: str  # HTML.


def view_of(progress: Progress, model: str) -> View:
    return View(
        model,
        _version(progress.first),
        _version(progress.corrected),
        progress.text,
        progress.first.follow_up,
        [warning for warning in progress.finished.warnings if warning != SYNTHETIC],  # The page has a mark of its own.
        render_explanation(progress.corrected, progress.study.as_read),
    )


def _version(draft: Draft) -> Version:
    rows = {found.name: _row(found, draft.findings) for found in draft.observations if found.name != NO_FINDING}
    return Version(draft.report, rows, [*map(change_name, draft.progressions)])


def _row(found: DraftObservation, text: str) -> Row:
    return Row(
        assessed=found.status != "not_assessed",
        present=found.status == "positive",
        hedged=found.hedged,
        side=stated(text, found.name, "side") or "none",
        size=stated(text, found.name, "size") or "none",
        likely_side=f"{found.side} {found.side_probability:.2f}" if found.side_probability else "",
        change=change_name(found.progression or "none"),
        probability=found.probability,
        threshold=found.threshold,
    )
