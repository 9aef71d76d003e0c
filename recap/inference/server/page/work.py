"""What the browser sends with each call: all of a reader's work on one study."""

from typing import Any, Literal

from pydantic import BaseModel

from recap.models.report_model import Capabilities

Role = Literal["image", "lateral", "prior_image", "prior_report"]


class Inputs(BaseModel):
    """What is drafted from."""

    files: dict[Role, str]  # The keys of uploads.
    prior_text: str = ""
    indication: str = ""
    force: bool = False


class FindingCorrection(BaseModel):
    """What the reader set in one finding's row. The rest is left to the model."""

    present: bool | None = None
    side: str | None = None
    size: str | None = None
    change: str | None = None


class Edit(BaseModel):
    """The reader's text, and the model's from which it was made."""

    text: str
    base: str


class Work(BaseModel):
    """The inputs, the corrections and the edit."""

    inputs: Inputs
    findings: dict[str, FindingCorrection] = {}
    changes: list[str] | None = None  # Of the whole study, for a model that knows no finding's.
    edit: Edit | None = None

    def corrections(self, able: Capabilities, *, follow_up: bool) -> dict[str, Any]:
        """As `Pipeline.draft` takes them. Those that the study or the model no longer admits lie dormant."""

        def given(field: str) -> dict[str, Any]:
            return {name: value for name, row in self.findings.items() if (value := getattr(row, field)) is not None}

        observations = {name: "positive" if present else "negative" for name, present in given("present").items()}
        progressions = (given("change") or None) if able.finding_progressions else self.changes
        corrections = {"observations": observations or None, "progressions": progressions if follow_up else None}
        if able.details:
            corrections |= {"sides": given("side") or None, "sizes": given("size") or None}
        return {name: value for name, value in corrections.items() if value is not None and able.observations}


class FinishedWork(Work):
    """Work to download or save, with the model whose draft the reader saw."""

    model: str
