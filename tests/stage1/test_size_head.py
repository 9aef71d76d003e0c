from types import SimpleNamespace

import numpy as np
import pytest
import torch

from recap.core.studies.observations import FINDINGS
from stage1.size_head import UNSTATED, SizeHead, size_targets


def test_a_report_gives_a_finding_one_size_or_none():
    reports = ("A large effusion. Mild cardiomegaly.", "A small left effusion. A large right effusion.", "No effusion.")
    targets = size_targets([SimpleNamespace(report=each) for each in reports], 13)
    assert targets[:, FINDINGS.index("Pleural Effusion")].tolist() == [2, UNSTATED, UNSTATED]
    assert targets[:, FINDINGS.index("Cardiomegaly")].tolist() == [0, UNSTATED, UNSTATED]


@pytest.mark.parametrize("sees", [True, False])
def test_sizes_are_given_only_if_they_beat_the_commonest(sees):
    truth = torch.tensor([0] * 40 + [2] * 20)[:, None]
    probabilities = np.eye(3)[truth.numpy() * sees]
    head = SizeHead(1, 4)
    assert head.keep_learnt(probabilities, truth, truth, test=True) is sees
    assert head(torch.zeros(1, 4, 4)).isnan().all() != sees
