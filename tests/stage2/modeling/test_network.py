from dataclasses import replace

import pytest
import torch
from torch_geometric.nn import RGCNConv
from transformers import ViTConfig, ViTModel

from graph_builder.graph import ProgressionGraph, Relation
from recap.core.settings.loading import load_settings
from recap.core.studies.observations import OBSERVATIONS, PROGRESSIONS
from recap.core.text.vocabulary import PAD_ID, SPECIAL_TOKENS, Vocabulary
from stage1.backbones import Normalisation
from stage1.encoder import VisionEncoder
from stage1.image_sources import LiveImages
from stage2.generator import ReportGenerator
from stage2.modeling.losses import loss_sums


def log_probs(generator, cases, reports):
    mixture, targets = generator.read(cases, reports, LiveImages(generator.encoder))
    return [row[real] for row, real in zip(mixture.log_probs_of(targets), targets != PAD_ID, strict=True)]


def test_batched_equals_alone(make_generator, cases, studies):
    generator, reports = make_generator(), [study.report for study in studies]
    alone = [log_probs(generator, [case], [report])[0] for case, report in zip(cases, reports, strict=True)]
    torch.testing.assert_close(log_probs(generator, cases, reports), alone, atol=1e-4, rtol=0)


def test_the_mixture_is_a_distribution_even_without_candidates(make_generator, cases, studies):
    generator = make_generator()
    cases = [replace(cases[0], observations=()), *cases[1:]]
    mixture, targets = generator.read(cases, [study.report for study in studies], LiveImages(generator.encoder))
    whole = mixture.log_probs()
    torch.testing.assert_close(whole.exp().sum(dim=-1), torch.ones(targets.shape))
    torch.testing.assert_close(whole.gather(-1, targets[..., None])[..., 0], mixture.log_probs_of(targets))
    gates = mixture.graph.gate_logits.sigmoid()
    assert not gates[0].any() and gates[1:].all()
    sum(loss_sums(mixture, targets, gate_weight=0.5).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in generator.network.parameters())


@pytest.mark.parametrize(
    ("ablation", "heeded"),
    [
        ("none", {"image", "observations", "progressions", "prior image", "prior report", "prior observations"}),
        ("no_prr", {"image", "observations", "prior image", "prior report"}),
        ("no_pro", {"image", "observations"}),
        ("no_obs", {"image", "prior image", "prior report"}),
        ("no_op", {"image"}),
    ],
)
def test_each_ablation_heeds_exactly_its_inputs(make_generator, cases, studies, ablation, heeded):
    generator = make_generator(f"ablation={ablation}", "stage2.graph_layers=2")
    case, report = next((case, study.report) for case, study in zip(cases, studies, strict=True) if case.prior)
    other_image = studies[-1].image
    changed = {
        "image": replace(case, image=other_image),
        "observations": replace(case, observations=case.observations[1:]),
        "progressions": replace(case, progressions=tuple(set(PROGRESSIONS) - set(case.progressions))),
        "prior image": replace(case, prior=replace(case.prior, image=other_image)),
        "prior report": replace(case, prior=replace(case.prior, report="No edema.")),
        "prior observations": replace(case, prior=replace(case.prior, observations=())),
    }
    (before,) = log_probs(generator, [case], [report])
    moved = {
        name for name, other in changed.items() if not torch.equal(log_probs(generator, [other], [report])[0], before)
    }
    assert moved == heeded


@pytest.mark.parametrize("compatibility", [True, False])
def test_prior_words_reach_the_graph_unless_compatibility_is_on(make_generator, cases, compatibility):
    builder = make_generator(f"compatibility={compatibility}").inputs
    edges = [edge for case in cases for edge in builder.subgraph_of(case).edges]
    assert any(edge.destination.startswith("pre_") for edge in edges) != compatibility


def test_the_relational_layer_equals_rgcnconv_over_the_total_degree(make_generator, cases):
    generator = make_generator()
    part, batch = generator.inputs.subgraph_of(cases[1]), generator.inputs(cases[1:2], torch.device("cpu")).graph
    layer, width = generator.network.graph_encoder.layers[0], generator.settings.stage2.width
    reference = RGCNConv(width, width, len(Relation), aggr="add", root_weight=False, bias=False)
    reference.weight = layer.relation_weights
    ends = torch.tensor([[part.nodes.index(edge.source), part.nodes.index(edge.destination)] for edge in part.edges]).T
    states = torch.randn(len(batch.node_ids), width)
    summed = reference(states, ends, torch.tensor([int(edge.relation) for edge in part.edges]))
    degrees = ends[1].bincount(minlength=len(states)).clamp_min(1)[:, None]
    torch.testing.assert_close(layer(states, batch), (summed / degrees + layer.self_loop(states)).relu())


def test_stage2_has_154_to_155_million_parameters_at_paper_size():
    settings = load_settings("paper-mimic-cxr")
    vocabulary = Vocabulary([f"word{number}" for number in range(4500 - len(SPECIAL_TOKENS))], "mimic")
    graph = ProgressionGraph({(OBSERVATIONS[0], Relation.SPATIAL): vocabulary.words[:352]}, "test")
    with torch.device("meta"):
        encoder = VisionEncoder(ViTModel(ViTConfig()), settings.encoder, Normalisation())
        generator = ReportGenerator(encoder, vocabulary, graph, settings)
    assert (len(vocabulary), len(graph.nodes)) == (4500, 408)
    assert 154e6 < sum(parameter.numel() for parameter in generator.parameters()) < 155e6
