"""A Stage 2: its vision encoder, network, vocabulary and graph."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from graph_builder.graph import ProgressionGraph
from recap.core.errors import RecapError
from recap.core.settings.schema import Settings
from recap.core.studies.observations import FINDINGS
from recap.core.text.vocabulary import Vocabulary
from recap.core.training.devices import device_of
from stage1.encoder import VisionEncoder
from stage1.image_sources import ImageSource
from stage2.inputs import Case, InputBuilder, pad
from stage2.mixture import Mixture
from stage2.network import Context, ReportNetwork
from stage2.search import Hypothesis, beam_search
from stage2.steppers import GuidedStepper, Stepper, without_findings


def check_positions(settings: Settings, image_tokens: int) -> None:
    needed = image_tokens + max(settings.max_length, 1 + len(FINDINGS))
    if needed > settings.stage2.positions:
        raise RecapError(
            f"{image_tokens} image tokens and max_length {settings.max_length} need {needed} positions, but "
            f"stage2.positions is {settings.stage2.positions}. Lower max_length or encoder.token_grid."
        )


class ReportWriter(nn.Module):
    def __init__(
        self, encoder: VisionEncoder, vocabulary: Vocabulary, graph: ProgressionGraph | None, settings: Settings
    ) -> None:
        super().__init__()
        check_positions(settings, encoder.token_count)
        self.encoder, self.vocabulary, self.graph, self.settings = encoder, vocabulary, graph, settings
        self.inputs = InputBuilder(vocabulary, graph, settings)
        self.network = ReportNetwork(
            settings,
            vocabulary_size=len(vocabulary),
            node_count=len(graph.nodes) if graph else 0,
            image_shape=(encoder.token_count, encoder.width),
        )

    def encode(self, cases: Sequence[Case], images: ImageSource) -> Context:
        inputs = self.inputs(cases, device_of(self.network))
        return self.network.encode(inputs, images(inputs.images).tokens)

    def read(self, cases: Sequence[Case], reports: Sequence[str], images: ImageSource) -> tuple[Mixture, Tensor]:
        """Teacher forcing: the distribution at each token of `reports`, and those tokens."""
        rows = [self.vocabulary.encode_target(report, self.settings.max_length) for report in reports]
        targets = pad(rows, device_of(self.network))
        return self.network(self.encode(cases, images), targets), targets

    @torch.inference_mode()
    def search(self, cases: Sequence[Case], images: ImageSource) -> list[Hypothesis]:
        generation, device = self.settings.generation, device_of(self.network)
        inputs = self.inputs(cases, device)
        image_tokens = images(inputs.images).tokens
        stepper = Stepper(self.network, self.network.encode(inputs, image_tokens))
        if generation.guidance and (normal_cases := list(map(without_findings, cases))) != list(cases):
            normal = self.network.encode(self.inputs(normal_cases, device), image_tokens)
            stepper = GuidedStepper(self.network, stepper.context, normal, generation.guidance)
        return beam_search(stepper, generation, max_length=self.settings.max_length)

    @torch.inference_mode()
    def write_against(self, case: Case, opposite: Case, strength: float, images: ImageSource) -> str:
        """A draft of `case` that is guided away from what would be written of `opposite`."""
        stepper = GuidedStepper(self.network, self.encode([case], images), self.encode([opposite], images), strength)
        (best,) = beam_search(stepper, self.settings.generation, max_length=self.settings.max_length)
        return self.vocabulary.decode(best.ids)

    def write(self, cases: Sequence[Case], images: ImageSource) -> list[str]:
        """A draft for each case of one batch, as cleaned tokens."""
        return [self.vocabulary.decode(hypothesis.ids) for hypothesis in self.search(cases, images)]
