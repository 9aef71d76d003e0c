"""Stage 2 at the paper's size, with random weights, and a batch of invented studies for it."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from graph_builder.graph import WORD_RELATIONS, ProgressionGraph, Relation
from recap.core.settings.schema import Settings
from recap.core.studies.observations import FINDINGS, OBSERVATIONS, PROGRESSIONS, Observation
from recap.core.text.vocabulary import END_ID, SPECIAL_TOKENS, Vocabulary
from stage1.backbones import Normalisation
from stage1.encoder import VisionEncoder
from stage2.data.cases import Case, PriorRecord
from stage2.generator import ReportGenerator

STUDIES = 8
DRAFT_TOKENS = 60
_VOCABULARY, _SPATIAL_WORDS, _TEMPORAL_WORDS = 4500, 308, 44  # With 56 observations, 408 nodes.
_MENTIONED = 7  # Findings in a report, with No Finding. The paper's Table 5 gives 6.3 on average.
_REPORT_WORDS = (35, 103)  # Evenly between these; the longest fills the limit, as in most real batches.


@dataclass(frozen=True)
class Workload:
    """A model and one batch for it."""

    generator: ReportGenerator
    cases: list[Case]  # Every second one is a follow-up.
    reports: list[str]


def invented_observations(rng: np.random.Generator) -> tuple[Observation, ...]:
    chosen = [*sorted(rng.choice(len(FINDINGS) - 1, _MENTIONED - 1, replace=False)), -1]
    return tuple(Observation(FINDINGS[index], bool(rng.integers(2))) for index in chosen)


def make_workload(settings: Settings, vit: dict[str, int] | None = None) -> Workload:
    """The same for the same settings. `vit` changes the size of ViT-B."""
    from transformers import ViTConfig, ViTModel

    rng = np.random.default_rng(0)
    words = [f"w{number}" for number in range(_VOCABULARY - len(SPECIAL_TOKENS))]
    temporal, spatial = words[:_TEMPORAL_WORDS], words[_TEMPORAL_WORDS:][:_SPATIAL_WORDS]
    lists = {}
    for number, observation in enumerate(OBSERVATIONS):
        for relation in WORD_RELATIONS:
            pool = spatial if relation is Relation.SPATIAL else temporal
            start = number * len(pool) // len(OBSERVATIONS)  # Overlapping windows that cover the pool.
            lists[observation, relation] = tuple((pool + pool)[start : start + settings.graph.top_k])

    torch.manual_seed(0)
    size = settings.encoder.image_size
    encoder = VisionEncoder(ViTModel(ViTConfig(image_size=size, **vit or {})), settings.encoder, Normalisation())
    generator = ReportGenerator(encoder, Vocabulary(words, "mimic"), ProgressionGraph(lists, "invented"), settings)
    with torch.no_grad():
        # As peaked as a trained model's, so that rounding does not decide between beams.
        generator.network.embedding.weight.mul_(4)
        generator.network.output_bias[END_ID] = -1e4

    def image() -> Image.Image:
        return Image.fromarray(rng.integers(0, 256, (size, size), dtype=np.uint8))

    reports = [" ".join(rng.choice(words, int(length))) for length in np.linspace(*_REPORT_WORDS, STUDIES)]
    cases = []
    for number in range(STUDIES):
        prior = PriorRecord(image(), reports[-number], invented_observations(rng)) if number % 2 else None
        cases.append(Case(image(), prior, invented_observations(rng), PROGRESSIONS[: 1 + number // 4] if prior else ()))
    return Workload(generator, cases, reports)
