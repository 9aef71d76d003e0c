"""Stage 2's network, from image tokens on (Section 3.3).

Shapes: B studies, F follow-ups among them, N image tokens, T positions or beams.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap.core.settings.schema import Settings
from recap.core.text.vocabulary import PAD_ID, START_ID
from recap.core.training.kernels import Linear, Packing, frozen_linear
from stage1.standardiser import Standardiser
from stage2.beam_cache import BeamCache
from stage2.decoder import Decoded, DecoderMemory, GatedDecoder
from stage2.encoders import Encoded, RecordEncoder
from stage2.inputs import Inputs
from stage2.mixture import Mixture
from stage2.reasoning import GraphMemory, ProgressionReasoner
from stage2.rgcn import GraphEncoder


@dataclass(frozen=True)
class Context:
    """All that is computed once a study."""

    decoder: DecoderMemory
    graph: GraphMemory | None

    def select(self, studies: Tensor) -> "Context":
        return Context(self.decoder.select(studies), self.graph and self.graph.select(studies))


class ReportNetwork(Packing):
    def __init__(
        self, settings: Settings, *, vocabulary_size: int, node_count: int, image_shape: tuple[int, int]
    ) -> None:
        super().__init__()
        stage, ablation = settings.stage2, settings.ablation
        self.compatibility = settings.compatibility
        # One table serves both encoders, the decoder and the output layer.
        self.embedding = nn.Embedding(vocabulary_size, stage.width)
        self.output_bias = nn.Parameter(torch.zeros(vocabulary_size))
        image_width = image_shape[1]
        self.standardiser = None if settings.stage2_tunes_encoder else Standardiser(*image_shape)
        self.image_projection = nn.Identity() if image_width == stage.width else Linear(image_width, stage.width)
        self.observation_encoder = RecordEncoder(stage)
        self.progression_encoder = RecordEncoder(stage) if ablation.uses_prior else None
        self.decoder = GatedDecoder(stage, reads_prior=ablation.uses_prior)
        self.graph_encoder = GraphEncoder(stage, node_count) if ablation.uses_graph else None
        self.reasoner = ProgressionReasoner(stage) if ablation.uses_graph else None
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=stage.initial_deviation)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        if isinstance(self.image_projection, nn.Linear):
            # Image tokens have unit variance. At that size they would drown the positions that tell left from right.
            nn.init.normal_(self.image_projection.weight, std=stage.initial_deviation / image_width**0.5)

    def _encode_record(self, encoder: RecordEncoder, image_tokens: Tensor, ids: Tensor) -> Encoded:
        return encoder(self.image_projection(image_tokens), self.embedding(ids), ids != PAD_ID)

    def encode(self, inputs: Inputs, image_tokens: Tensor) -> Context:
        """`image_tokens` is [B + F, N, encoder width], of `inputs.images`."""
        studies = len(inputs.observation_ids)
        if self.standardiser is not None:
            image_tokens = self.standardiser(image_tokens)
        current = self._encode_record(self.observation_encoder, image_tokens[:studies], inputs.observation_ids)
        prior = graph = None
        if self.progression_encoder is not None and len(inputs.follow_ups):
            prior = self._encode_record(self.progression_encoder, image_tokens[studies:], inputs.prior_report_ids)
        if self.graph_encoder is not None and self.reasoner is not None and inputs.graph is not None:
            graph = self.reasoner.remember(self.graph_encoder(inputs.graph), inputs.graph)
        return Context(self.decoder.remember(current, prior, inputs.follow_ups), graph)

    def forward(self, context: Context, targets: Tensor) -> Mixture:
        """The distribution of each of `targets` [B, T], given those before it."""
        previous = functional.pad(targets[:, :-1], (1, 0), value=START_ID)
        return self._mix(self.decoder(self.embedding(previous), context.decoder), context)

    def step(self, context: Context, last: Tensor, position: int, cache: BeamCache) -> Mixture:
        """The distribution of the token after each beam's `last` [B, T]."""
        return self._mix(self.decoder.step(self.embedding(last), position, context.decoder, cache), context)

    def _mix(self, decoded: Decoded, context: Context) -> Mixture:
        logits = frozen_linear(self, decoded.states, self.embedding.weight, self.output_bias)
        choice = self.reasoner(decoded.states, context.graph) if self.reasoner and context.graph else None
        return Mixture(logits, choice, decoded.prior_gate, clamped=self.compatibility)
