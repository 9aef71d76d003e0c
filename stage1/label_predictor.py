"""A Stage 1 that was trained on labels alone. It drafts nothing: it is evaluated, or starts another Stage 1."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import nn

from recap.core.console import progress
from recap.core.files import damage_reported, read_versioned, write_versioned
from recap.core.processes import map_batches, process_count
from recap.core.settings.operating_point import OperatingPoint
from recap.core.settings.schema import Settings
from recap.core.settings.stored import LABELS_FILE
from recap.core.studies.corpus import Corpus
from recap.core.studies.study import Study
from recap.core.training.weights import load_weights, write_tensors
from stage1.encoder import VisionEncoder
from stage1.image_sources import ImageSource, PrecomputedImages, image_paths
from stage1.label_heads import BETTER, WORSE, LabelHeads
from stage1.operating_points import PrecisionRecallCurve, read_curves
from stage1.predictions import FindingPredictions

FORMAT_VERSION = 1
_BATCH_SIZE = 64


class LabelPredictor(nn.Module):
    """An encoder, heads for the findings of its corpus, and what validation showed of each."""

    def __init__(
        self,
        encoder: VisionEncoder,
        heads: LabelHeads,
        curves: Sequence[PrecisionRecallCurve] = (),
        not_assessed: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.encoder, self.heads, self.curves, self.not_assessed = encoder, heads, tuple(curves), tuple(not_assessed)
        self.operating_point = OperatingPoint()

    def choose_operating_point(self, settings: Settings) -> None:
        self.operating_point = OperatingPoint.parse(settings.generation.operating_point)

    @torch.no_grad()
    def predict(self, images: ImageSource, corpus: Corpus, studies: Sequence[Study]) -> FindingPredictions:
        def of_batch(batch: Sequence[Study]) -> list[np.ndarray]:
            paths = image_paths(corpus, batch)
            features = PrecomputedImages(images, paths)
            patches, rows = features.features.patches, features.rows
            location = self.heads.locator(patches)
            own = [rows[study.image] for study in batch]
            pairs = [(rows[study.image], rows[prior.image]) for study in batch if (prior := corpus.prior_of(study))]
            change = self.heads.change(patches, location.presence, [row for row, _ in pairs], [row for _, row in pairs])
            advance(len(batch) * process_count())
            parts = (location.presence[own].sigmoid(), location.side[own].softmax(-1), location.log_map[own].exp())
            return [part.cpu().numpy() for part in (*parts, change[..., WORSE] - change[..., BETTER])]

        with progress("Stage 1's findings", len(studies)) as advance:
            batches = map_batches(of_batch, studies, _BATCH_SIZE)
        probabilities, sides, maps, worsening = map(np.concatenate, zip(*batches, strict=True))
        thresholds = [curve.threshold(self.operating_point) for curve in self.curves] or 0.5
        return FindingPredictions(
            findings=self.heads.findings,
            not_assessed=self.not_assessed,
            probabilities=probabilities.astype(float),
            present=probabilities > thresholds,
            sides=np.where(self.heads.locator.knows_side.cpu().numpy()[:, None], sides, np.nan),
            maps=maps,
            worsening=worsening,
        )

    def save(self, folder: Path) -> None:
        self.encoder.save(folder / "encoder")
        write_tensors(folder / "heads.safetensors", self.heads.state_dict())
        stored = {"findings": self.heads.findings, "not_assessed": self.not_assessed}
        curves = list(map(asdict, self.curves))
        write_versioned(folder / LABELS_FILE, {**stored, "curves": curves}, version=FORMAT_VERSION)

    @classmethod
    def load(cls, folder: Path, settings: Settings) -> "LabelPredictor":
        stored = read_versioned(folder / LABELS_FILE, version=FORMAT_VERSION)
        with damage_reported(folder / LABELS_FILE):
            findings, curves, not_assessed = stored["findings"], read_curves(stored["curves"]), stored["not_assessed"]
        encoder = VisionEncoder.load(folder / "encoder", settings.fitted_encoder)
        heads = LabelHeads(findings, encoder.finding_grid, encoder.width)
        load_weights(heads, folder / "heads.safetensors")
        return cls(encoder, heads, curves, not_assessed).eval()
