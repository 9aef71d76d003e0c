"""Stage 1's heads for a corpus of labels without reports: what is present, where, and what changed.

Shapes: B images, F pairs of consecutive studies among them, G patches, V encoder width, K findings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from recap.core.studies.corpus import Corpus
from recap.core.studies.observations import FINDINGS, NEGATIVE, PROGRESSIONS, Progression
from recap.core.studies.study import Study
from recap.core.training.devices import as_index
from stage1.locator import Location, Locator
from stage1.patch_heads import CHANGES, PatchComparison

BETTER, WORSE, STABLE = (
    PROGRESSIONS.index(kind) for kind in (Progression.BETTER, Progression.WORSE, Progression.STABLE)
)
_ABSENT_FROM_BOTH, _UNKNOWN = CHANGES - 1, -1


class LabelHeads(nn.Module):
    """A locator, whose pooled scores are the findings' logits, and the progression head."""

    def __init__(self, findings: Sequence[str], grid: int, width: int) -> None:
        super().__init__()
        self.findings = tuple(findings)
        self.locator = Locator(len(findings), grid, width)
        self.comparison = PatchComparison(grid**2, width, len(findings))
        nn.init.zeros_(self.comparison.decide.weight)

    def change(self, patches: Tensor, presence: Tensor, later: list[int], earlier: list[int]) -> Tensor:
        """[F, K, CHANGES]. The comparison corrects what the two images would imply if their labels were independent."""
        with torch.autocast(patches.device.type, enabled=False):
            # Detached, as in the paper: changes between noisy labels should not shape the encoder.
            standardised, present = self.locator.standardiser(patches.detach()), presence.detach().sigmoid()
            pair = [as_index(rows, patches.device) for rows in (later, earlier)]
            correction = self.comparison(*(part[rows] for part in (standardised, present) for rows in pair))
            now, before = (presence[rows] for rows in pair)
            implied = {BETTER: before, WORSE: now, STABLE: now + before, _ABSENT_FROM_BOTH: torch.zeros_like(now)}
            return correction + torch.stack([implied[kind] for kind in range(CHANGES)], dim=-1)


def gold_labels(corpus: Corpus, studies: Sequence[Study], findings: Sequence[str]) -> np.ndarray:
    """[B, K]: 1 for present or uncertain, 0 for absent, NaN for unknown. What a report does not mention is absent."""
    reported = corpus.provenance.findings if corpus.provenance.has_reports else ()
    values = []
    for study in studies:
        labels = {
            name: label or NEGATIVE for name, label in zip(FINDINGS, study.labels, strict=True) if name in reported
        }
        labels |= study.finding_labels
        values.append([labels[finding] != NEGATIVE if finding in labels else np.nan for finding in findings])
    return np.array(values, np.float32).reshape(len(studies), len(findings))


@dataclass(frozen=True)
class LabelTargets:
    """A batch's labels, and the pairs of consecutive studies in it."""

    present: Tensor  # [B, K], NaN where unknown.
    later: list[int]
    earlier: list[int]

    @classmethod
    def of(cls, corpus: Corpus, studies: Sequence[Study], findings: Sequence[str]) -> "LabelTargets":
        rows = {study.id: row for row, study in enumerate(studies)}
        pairs = {row: rows[study.prior_id] for row, study in enumerate(studies) if study.prior_id in rows}
        return cls(torch.from_numpy(gold_labels(corpus, studies, findings)), list(pairs), list(pairs.values()))

    @property
    def change(self) -> Tensor:
        """[F, K]: a finding that appeared is worse, one that went is better, and one that stayed is stable."""
        device = self.present.device
        now, before = (self.present[as_index(rows, device)] for rows in (self.later, self.earlier))
        kinds = as_index([_ABSENT_FROM_BOTH, BETTER, WORSE, STABLE], device)[(2 * now + before).nan_to_num().long()]
        return kinds.masked_fill((now + before).isnan(), _UNKNOWN)

    def loss_sums(self, location: Location, change: Tensor) -> dict[str, Tensor]:
        present, kinds = self.present, self.change
        known = ~present.isnan()
        return {
            "presence": binary_cross_entropy_with_logits(
                location.presence, present.nan_to_num(), known.float(), reduction="sum"
            ),
            "change": cross_entropy(change.flatten(0, 1), kinds.flatten(), ignore_index=_UNKNOWN, reduction="sum"),
        }
