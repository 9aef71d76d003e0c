"""The labeller for prior reports: the one whose labels the model was trained on."""

from dataclasses import dataclass

from recap.core.errors import RecapError
from recap.reports.labellers import Labeller, load_labeller
from recap.reports.labellers.rules import RuleLabeller

# The phantom's reports are worded so that the rules give their true labels.
_READ_BY_RULES = ("rules-v", "phantom")


@dataclass(frozen=True)
class PriorLabeller:
    """The labeller chosen, without which a prior report is left out, and a warning for each draft that had one."""

    labeller: Labeller | None
    warning: str | None = None


def choose_labeller(trained_on: str | None, named: Labeller | None) -> PriorLabeller:
    """`trained_on` is the origin of the training labels, which an imported model does not record.

    Labels from a file have no labeller that could be run again, so there the rules stand in. No labels would be
    worse: the graph, and a correction's change, take a missing one to mean that the prior did not have the finding.
    """
    by_chexbert = trained_on is not None and trained_on.startswith("chexbert-")
    if named is None and by_chexbert:
        try:
            named = load_labeller("chexbert")
        except RecapError:
            named = None
        if named is None or named.name != trained_on:
            return PriorLabeller(
                None,
                f"The prior report is left out: the model was trained on the labels of {trained_on}, which is not "
                "here. Give --labeller chexbert:PATH, or --labeller rules to let those stand in.",
            )
    labeller = named or RuleLabeller()
    if labeller.name == trained_on or (
        labeller.name == RuleLabeller.name and (trained_on or "").startswith(_READ_BY_RULES)
    ):
        return PriorLabeller(labeller)
    return PriorLabeller(
        labeller,
        f"The prior report was labelled by {labeller.name}, but the model's training labels came from "
        f"{trained_on or 'a source that it does not record'}.",
    )
