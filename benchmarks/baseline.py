"""Stage 2 as the paper's equations read, on the weights of a ReportGenerator, whose outputs it reproduces.

It is plain fp32 torch with a self-attention cache, and does what the authors' program does: it scores every pair of
nodes, runs the ViT and the prior branch for absent priors, keeps cross-attention keys per beam, and applies every
relation's matrix to every node.

Shapes: B studies or beams, T positions, N nodes of the largest subgraph, R relations, D width, V vocabulary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from graph_builder.graph import WORD_RELATIONS, Relation
from recap.core.images.pixels import read_pixels
from recap.core.text.vocabulary import PAD_ID, START_ID, UNKNOWN_ID
from recap.core.training.devices import device_of
from stage2.data.cases import Case
from stage2.data.inputs import pad
from stage2.decoding.logits_processors import NoRepeatNGram
from stage2.generator import ReportGenerator

_CLAMP = (1e-5, 1 - 1e-5)
KeysAndValues = tuple[Tensor, Tensor]


@dataclass
class Encoded:
    current: Tensor
    current_mask: Tensor
    prior: Tensor
    prior_mask: Tensor
    follow_up: Tensor  # [B]
    nodes: Tensor  # [B, N, D]
    adjacency: Tensor  # [B, R, N destinations, N sources]
    node_tokens: Tensor  # [B, N], PAD_ID unless the node is a candidate word.
    gate_open: Tensor  # [B]


class Baseline:
    """Takes the generator over: its modules are put back to torch's and transformers' own."""

    def __init__(self, generator: ReportGenerator) -> None:
        self.generator, self.settings, self.network = generator, generator.settings, generator.network
        ours = generator.encoder.backbone
        ours.config._attn_implementation = "eager"
        generator.encoder.backbone = type(ours)(ours.config).to(device_of(ours)).train(ours.training)
        generator.encoder.backbone.load_state_dict(ours.state_dict())
        for module in generator.modules():
            if isinstance(module, nn.Linear):
                module.__class__ = nn.Linear
            elif isinstance(module, nn.Dropout):
                module.__class__ = nn.Dropout

    def _heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self.settings.stage2.heads, -1)).transpose(1, 2).contiguous()

    def _project(self, attention: Any, states: Tensor) -> KeysAndValues:
        return self._heads(attention.key(states)), self._heads(attention.value(states))

    def _attend(self, attention: Any, states: Tensor, memory: KeysAndValues, mask: Tensor | None) -> Tensor:
        queries = self._heads(attention.query(states))
        scores = (queries / math.sqrt(queries.shape[-1])) @ memory[0].mT
        if mask is not None:
            scores = scores.masked_fill(~mask, -math.inf)
        weights = functional.dropout(scores.softmax(dim=-1), attention.dropout, attention.training)
        return attention.output((weights @ memory[1]).transpose(1, 2).flatten(2))

    def _encode_record(self, encoder: Any, pixels: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        image_tokens = self.generator.encoder.backbone(self.generator.encoder.normalise(pixels)).last_hidden_state
        states = encoder.positions(torch.cat([image_tokens, self.network.embedding(ids)], dim=1))
        mask = functional.pad(ids != PAD_ID, (image_tokens.shape[1], 0), value=True)[:, None, None]
        for layer in encoder.layers:
            attended = self._attend(layer.self_attention, states, self._project(layer.self_attention, states), mask)
            states = layer.feed_forward(layer.self_norm(states + layer.dropout(attended)))
        return states, mask

    def encode(self, cases: Sequence[Case]) -> Encoded:
        generator, device, size = self.generator, device_of(self.network), self.settings.encoder.image_size
        vocabulary, limit = generator.vocabulary, self.settings.max_length
        pixels = torch.from_numpy(read_pixels([case.image for case in cases], size))
        prior_pixels = torch.from_numpy(read_pixels([(case.prior or case).image for case in cases], size))
        ids = [vocabulary.encode_observations(case.observations, follow_up=bool(case.prior)) for case in cases]
        prior_ids = [vocabulary.encode_prior(case.prior.report if case.prior else "", limit) for case in cases]

        parts = [part for case in cases if (part := generator.inputs.subgraph_of(case))]
        known = {node: index for index, node in enumerate(generator.graph.nodes if generator.graph else ())}
        most = max(len(part.nodes) for part in parts)
        adjacency = torch.zeros(len(cases), len(Relation), most, most)
        for row, part in enumerate(parts):
            local = {node: index for index, node in enumerate(part.nodes)}
            relations, targets, sources = zip(*((int(r), local[t], local[s]) for s, r, t in part.edges), strict=True)
            adjacency[row, relations, targets, sources] = 1
        adjacency = adjacency.to(device)
        graph_encoder: Any = self.network.graph_encoder
        nodes = graph_encoder.nodes(pad([[known[node] for node in part.nodes] for part in parts], device))
        degrees = adjacency.sum(dim=(1, 3)).clamp_min(1)[..., None]
        for layer in graph_encoder.layers:
            received = sum(adjacency[:, r] @ (nodes @ layer.relation_weights[r]) for r in range(len(Relation)))
            nodes = layer.dropout(received / degrees + layer.self_loop(nodes)).relu()

        tokens = [[vocabulary.ids[n] if n in part.candidates else PAD_ID for n in part.nodes] for part in parts]
        gate_open = [len(part.candidates) > len(case.observations) for part, case in zip(parts, cases, strict=True)]
        return Encoded(
            *self._encode_record(self.network.observation_encoder, pixels, pad(ids, device)),
            *self._encode_record(self.network.progression_encoder, prior_pixels, pad(prior_ids, device)),
            follow_up=torch.tensor([case.prior is not None for case in cases], device=device),
            nodes=nodes,
            adjacency=adjacency,
            node_tokens=pad(tokens, device),
            gate_open=torch.tensor(gate_open, device=device),
        )

    def _decode(self, encoded: Encoded, ids: Tensor, start: int, cache: dict[Any, KeysAndValues]) -> Tensor:
        decoder: Any = self.network.decoder
        states = decoder.positions(self.network.embedding(ids), start)
        causal = None if start else torch.ones(ids.shape[1], ids.shape[1], device=ids.device).tril().bool()
        for depth, layer in enumerate(decoder.layers):
            branch = layer.prior_branch
            keys, values = self._project(layer.self_attention, states)
            if start:
                keys, values = torch.cat([cache[depth][0], keys], 2), torch.cat([cache[depth][1], values], 2)
            else:
                cache["current", depth] = self._project(layer.current_attention, encoded.current)
                cache["prior", depth] = self._project(branch.attention, encoded.prior)
            cache[depth] = keys, values
            attended = self._attend(layer.self_attention, states, cache[depth], causal)
            states = layer.self_norm(states + layer.dropout(attended))
            attended = self._attend(layer.current_attention, states, cache["current", depth], encoded.current_mask)
            states = layer.current_norm(states + layer.dropout(attended))
            attended = self._attend(branch.attention, states, cache["prior", depth], encoded.prior_mask)
            alpha = branch.gate(states).sigmoid() * encoded.follow_up[:, None, None]
            states = layer.feed_forward(alpha * branch.norm(branch.dropout(attended)) + (1 - alpha) * states)
        return states

    def _distribution(self, encoded: Encoded, states: Tensor) -> tuple[Tensor, Tensor]:
        """The mixture [B, T, V], and the gate [B, T]."""
        reasoner: Any = self.network.reasoner
        nodes, adjacency = encoded.nodes.mT, encoded.adjacency[:, : len(WORD_RELATIONS)]
        summed = 0
        for relation in WORD_RELATIONS:
            of_sources = functional.linear(states, reasoner.observation_weights[relation]) @ nodes  # [B, T, N]
            of_words = functional.linear(states, reasoner.word_weights[relation]) @ nodes
            pairs = (of_words[..., None] + of_sources[..., None, :]).tanh()  # [B, T, N, N]
            summed = summed + (pairs * adjacency[:, relation, None]).sum(dim=-1)
        scores = reasoner.neighbour_weight * summed / adjacency.sum(dim=(1, 3)).clamp_min(1)[:, None]
        scores = scores + (functional.linear(states, reasoner.self_weight) @ nodes).tanh()
        tokens = encoded.node_tokens[:, None].expand_as(scores)
        from_words = functional.linear(states, self.network.embedding.weight, self.network.output_bias).softmax(dim=-1)
        on_nodes = scores.masked_fill(tokens == PAD_ID, -1e9).softmax(dim=-1)
        from_graph = torch.zeros_like(from_words).scatter_add(-1, tokens, on_nodes)
        gate = reasoner.gate(states).sigmoid() * encoded.gate_open[:, None, None]
        return (gate * from_graph + (1 - gate) * from_words).clamp(*_CLAMP), gate[..., 0].clamp(*_CLAMP)

    def loss(self, cases: Sequence[Case], reports: Sequence[str]) -> Tensor:
        encoded = self.encode(cases)
        rows = [self.generator.vocabulary.encode_target(report, self.settings.max_length) for report in reports]
        targets = pad(rows, encoded.nodes.device)
        targets = functional.pad(targets, (0, -targets.shape[1] % 8), value=PAD_ID)
        states = self._decode(encoded, functional.pad(targets[:, :-1], (1, 0), value=START_ID), 0, {})
        mixture, gate = self._distribution(encoded, states)
        real = targets != PAD_ID
        in_graph = (targets[..., None] == encoded.node_tokens[:, None]).any(dim=-1) & real
        nll = functional.nll_loss(mixture.log().flatten(0, 1), targets.flatten(), ignore_index=PAD_ID)
        gate_loss = functional.binary_cross_entropy(gate, in_graph.float(), real.float())
        return nll + self.settings.stage2.gate_loss_weight * gate_loss

    @torch.no_grad()
    def generate(self, cases: Sequence[Case]) -> list[str]:
        """Beam search to the length limit, for a model that never ends a draft."""
        beams, studies = self.settings.generation.beams, len(cases)
        encoded = Encoded(*(part.repeat_interleave(beams, dim=0) for part in vars(self.encode(cases)).values()))
        device = encoded.nodes.device
        tokens = torch.full((studies * beams, 1), START_ID, device=device)
        totals = torch.tensor([0.0] + [-1e9] * (beams - 1), device=device).repeat(studies, 1)
        cache: dict[Any, KeysAndValues] = {}
        for position in range(self.settings.max_length - 1):
            log_probs = self._distribution(encoded, self._decode(encoded, tokens[:, -1:], position, cache))[0].log()
            NoRepeatNGram(self.settings.generation.no_repeat_ngram)(tokens[:, None], log_probs)
            if position == self.settings.max_length - 2:
                log_probs.fill_(-math.inf)[..., UNKNOWN_ID] = 0
            totals, choices = (log_probs.view(studies, beams, -1) + totals[..., None]).flatten(1).topk(beams)
            rows = (choices // log_probs.shape[-1] + beams * torch.arange(studies, device=device)[:, None]).flatten()
            tokens = torch.cat([tokens[rows], (choices % log_probs.shape[-1]).view(-1, 1)], dim=1)
            for depth in range(self.settings.stage2.decoder_layers):
                cache[depth] = cache[depth][0].index_select(0, rows), cache[depth][1].index_select(0, rows)
        return [self.generator.vocabulary.decode(ids) for ids in tokens[::beams].tolist()]
