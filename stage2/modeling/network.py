"""Stage 2's network, from image tokens on (Section 3.3).

`encode` runs both encoders and the R-GCN once a study. `decode` runs the decoder and PrR, and mixes their outputs.

Shapes: B studies, F follow-ups among them, N image tokens, T positions or beams, D width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from recap.core.settings.schema import Settings
from recap.core.studies.observations import PROGRESSIONS
from recap.core.text.vocabulary import PAD_ID, START_ID
from recap.core.training.kernels import Linear, Packing, frozen_linear
from stage1.standardiser import Standardiser
from stage2.data.inputs import AGE_BANDS, KNOWN_KINDS, Stage2Batch
from stage2.modeling.decoder import CrossAttentionKV, GatedDecoder, SelfAttentionCache
from stage2.modeling.encoders import EncoderOutput, RecordEncoder
from stage2.modeling.mixture import Mixture
from stage2.modeling.reasoning import GraphKeys, ProgressionReasoner
from stage2.modeling.rgcn import GraphEncoder


@dataclass(frozen=True)
class EncodedStudies:
    """The encoders' and the R-GCN's outputs, as the decoder and PrR read them."""

    decoder: CrossAttentionKV
    graph: GraphKeys | None
    # For training alone: the current image's state [B, D], and those of the latest prior's image and report [F, 2, D].
    summaries: tuple[Tensor, ...] = ()

    def select(self, studies: list[int]) -> "EncodedStudies":
        return EncodedStudies(self.decoder.select(studies), self.graph and self.graph.select(studies))


class ReportNetwork(Packing):
    """All of Stage 2's weights but the vision encoder's."""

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
        self.views, history = settings.encoder.views, settings.history
        self.lateral_standardiser = Standardiser(*image_shape) if self.standardiser and self.views > 1 else None
        per_finding = settings.stage1.progression_head == "finding" and ablation.uses_observations
        self.change_embedding = nn.Embedding(1 + len(PROGRESSIONS), stage.width) if per_finding else None
        self.rank_embedding = nn.Embedding(history.priors, stage.width) if history.priors > 1 else None
        self.age_embedding = nn.Embedding(AGE_BANDS, stage.width) if history.elapsed else None
        self.known_embedding = nn.Embedding(len(KNOWN_KINDS), stage.width) if settings.is_grounded else None
        for name, parameter in self.named_parameters():
            if parameter.ndim > 1:
                nn.init.normal_(parameter, std=stage.initial_deviation)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)
        if isinstance(self.image_projection, nn.Linear):
            # Image tokens have unit variance. At that size they would drown the positions that tell left from right.
            nn.init.normal_(self.image_projection.weight, std=stage.initial_deviation / image_width**0.5)

    def _project(self, tokens: Tensor, standardiser: Standardiser | None) -> Tensor:
        return self.image_projection(tokens if standardiser is None else standardiser(tokens))

    def _encode_current(self, inputs: Stage2Batch, frontal: Tensor, lateral: Tensor) -> EncoderOutput:
        """h^c = Encoder_o([X^c; [F*V]; O^c])"""
        image, ids = self._project(frontal, self.standardiser), inputs.observation_ids
        masks = [ids.new_ones(image.shape[:2], dtype=torch.bool), ids != PAD_ID]
        if self.views > 1:
            side, mask = _scatter_rows(self._project(lateral, self.lateral_standardiser), inputs.with_lateral, len(ids))
            image = torch.cat([image, side], dim=1)
            masks.insert(1, mask)
        text = self.embedding(ids)
        if self.change_embedding is not None:
            text = text + self.change_embedding(inputs.change_ids)
        if self.known_embedding is not None:
            bits = (inputs.known_ids[..., None] >> torch.arange(len(KNOWN_KINDS), device=ids.device)) & 1
            text = text + bits.to(text.dtype) @ self.known_embedding.weight
        return self.observation_encoder(image, text, torch.cat(masks, dim=1))

    def _encode_priors(self, encoder: RecordEncoder, inputs: Stage2Batch, image_tokens: Tensor) -> EncoderOutput:
        """h^p = Encoder_p([X^p; Y^p]) of each record alone. A follow-up's are then concatenated, the latest first."""
        ids, (follow_up, rank, age) = inputs.prior_report_ids, inputs.prior_places.unbind(dim=1)
        image, mask = _scatter_rows(self._project(image_tokens, self.standardiser), inputs.priors_with_image, len(ids))
        tables = ((self.rank_embedding, rank), (self.age_embedding, age))
        time_embedding = sum(table(rows)[:, None] for table, rows in tables if table is not None)
        mask = torch.cat([mask, ids != PAD_ID], dim=1)
        records = encoder(image + time_embedding, self.embedding(ids) + time_embedding, mask)
        if len(ids) == len(inputs.follow_ups):
            return records
        most, follow_ups = inputs.most_priors, len(inputs.follow_ups)
        parts = (
            _scatter_rows(part, follow_up * most + rank, follow_ups * most)[0]
            for part in (records.states, records.mask)
        )
        return EncoderOutput(*(part.unflatten(0, (follow_ups, most)).flatten(1, 2) for part in parts))

    def encode(self, inputs: Stage2Batch, image_tokens: Tensor) -> EncodedStudies:
        """`image_tokens` is [images, N, encoder width], of `inputs.images`."""
        counts = (len(inputs.observation_ids), len(inputs.with_lateral), len(inputs.priors_with_image))
        frontal, lateral, earlier = image_tokens.split(counts)
        current = self._encode_current(inputs, frontal, lateral)
        prior = graph = None
        if self.progression_encoder is not None and inputs.follow_ups:
            prior = self._encode_priors(self.progression_encoder, inputs, earlier)
        if self.graph_encoder is not None and self.reasoner is not None and inputs.graph is not None:
            graph = self.reasoner.project_kv(self.graph_encoder(inputs.graph), inputs.graph)
        starts = current.states[:0, :2] if prior is None else prior.states[:, : frontal.shape[1] + 1 : frontal.shape[1]]
        return EncodedStudies(
            self.decoder.project_kv(current, prior, inputs.follow_ups), graph, (current.states[:, 0], starts)
        )

    def forward(self, encoded: EncodedStudies, targets: Tensor) -> Mixture:
        """Teacher forcing: the distribution of each of `targets` [B, T], given those before it."""
        return self.decode(encoded, functional.pad(targets[:, :-1], (1, 0), value=START_ID))

    def decode(self, encoded: EncodedStudies, tokens: Tensor, cache: SelfAttentionCache | None = None) -> Mixture:
        """The distribution of the token after each of `tokens` [B, T], which with a `cache` are the beams' last."""
        output = self.decoder(self.embedding(tokens), encoded.decoder, cache)
        logits = frozen_linear(self, output.states, self.embedding.weight, self.output_bias)  # W_V h_t + b_V
        graph = self.reasoner(output.states, encoded.graph) if self.reasoner and encoded.graph else None
        return Mixture(logits, graph, output.prior_gate, output.states, clamped=self.compatibility)


def _scatter_rows(tokens: Tensor, rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`tokens` [some, N, ...] at `rows` of `count`, with zeros elsewhere; and the mask [count, N] of those given."""
    mask = rows.new_zeros(count, tokens.shape[1], dtype=torch.bool).index_fill(0, rows, True)
    if len(rows) < count:
        tokens = tokens.new_zeros(count, *tokens.shape[1:]).index_copy(0, rows, tokens)
    return tokens, mask
