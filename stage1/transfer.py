"""Starting the heads for a corpus with reports from those that were pre-trained on labels."""

import torch

from recap.core.studies.observations import FINDINGS
from stage1.heads import DETECTED, ObservationHeads
from stage1.label_predictor import LabelPredictor
from stage1.locator import Locator

# What else counts as a finding in CheXpert's hierarchy, under NIH's names.
_NARROWER = {
    "Enlarged Cardiomediastinum": ("Cardiomegaly",),
    "Lung Opacity": ("Infiltration", "Atelectasis", "Consolidation", "Pneumonia"),
    "Lung Lesion": ("Nodule", "Mass"),
    "Pleural Other": ("Pleural Thickening",),
}


def sources(pretrained: LabelPredictor) -> dict[str, list[int]]:
    """For each finding that pre-training learnt, the places of its heads: the same finding's, else narrower ones'."""
    learnt = {name: row for row, name in enumerate(pretrained.heads.findings) if name not in pretrained.not_assessed}
    found = {
        finding: [
            learnt[name] for name in ([finding] if finding in learnt else _NARROWER.get(finding, ())) if name in learnt
        ]
        for finding in FINDINGS
    }
    return {finding: rows for finding, rows in found.items() if rows}


@torch.no_grad()
def take_presence(heads: ObservationHeads, pretrained: LabelPredictor) -> None:
    """`heads` are standardised and at their labels' rates, which stay the new corpus's."""
    assert heads.patch_standardiser is not None and heads.pooling is not None
    locator = pretrained.heads.locator
    rescaled = locator.score.weight * (heads.patch_standardiser.scale / locator.standardiser.scale).mean(dim=0)
    for finding, rows in sources(pretrained).items():
        index = FINDINGS.index(finding)
        heads.classification.weight[index] = rescaled[rows].mean(dim=0)
        heads.pooling.places[:, DETECTED + index] = locator.pooling.places[:, rows].mean(dim=1)


@torch.no_grad()
def take_locator(locator: Locator, pretrained: LabelPredictor) -> None:
    own = pretrained.heads.locator
    locator.standardiser.load_state_dict(own.standardiser.state_dict())
    for finding, rows in sources(pretrained).items():
        index = FINDINGS.index(finding)
        locator.score.weight[index] = own.score.weight[rows].mean(dim=0)
        locator.pooling.places[:, index] = own.pooling.places[:, rows].mean(dim=1)
        locator.knows_side[index] = own.knows_side[rows].any()
