"""Every value that the authors' program gave for the parity fixture, to the tolerances of its README."""

import csv
import json
import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from recap.core.images.pixels import read_pixels
from recap.core.settings.loading import updated
from recap.core.studies.observations import FINDINGS, PROGRESSIONS
from recap.core.studies.store import load_corpus
from recap.core.text.cleaners import clean_iu, clean_mimic
from recap.core.text.vocabulary import END_ID, PAD_ID, START_ID
from recap.core.training.devices import device_of, to_device
from recap.metrics.predictions import Prediction
from recap.metrics.scoring import score
from recap.models.importing.original import import_original
from recap.models.recap_model import RecapModel
from stage1.image_sources import LiveImages
from stage1.predictor import study_probabilities
from stage1.training import Stage1Task
from stage2.data.cases import Case, gold_case
from stage2.decoding.beam_search import beam_search
from stage2.decoding.kv_cache import CachedDecoder
from stage2.decoding.logits_processors import LogitsProcessorList, NoRepeatNGram, SpecialTokenRules
from stage2.modeling.losses import gate_labels
from stage2.training import Stage2Task

VARIANTS = ["greedy_ban", "greedy_no_ban", "beam4_ban", "beam4_no_ban", "beam4_ban_max12"]
RELATION_NAMES = ["Better", "Worse", "No status change", "S2O", "O2O"]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def expected(shared):
    return json.loads((shared / "parity" / "expected.json").read_text())


@pytest.fixture(scope="module")
def model(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity") / "model"
    import_original(shared / "parity").save(folder)
    return RecapModel.load(folder)


@pytest.fixture(scope="module")
def corpus(parity_corpus):
    return load_corpus(parity_corpus)


@pytest.fixture(scope="module")
def studies(corpus, expected):
    return [corpus.by_id[entry["id"]] for entry in expected["studies"]]


@pytest.fixture(scope="module")
def cases(model, corpus, studies):
    assessments = model.predictor.assess_studies(LiveImages(model.predictor.encoder), corpus, studies)
    return [Case.of(corpus, study).assessed(found) for study, found in zip(studies, assessments, strict=True)]


@pytest.fixture(scope="module")
def hypotheses(model, cases, expected):
    """Of each variant of the search."""
    with torch.no_grad():
        encoded, found = model.generator.encode(cases, LiveImages(model.generator.encoder)), {}
    for variant in VARIANTS:
        given = expected["settings"]["generation"]["variants"][variant]
        limit, settings = given["max_length"], updated(model.settings, {"generation.beams": given["num_beams"]})
        rules = [NoRepeatNGram(given["no_repeat_ngram_size"]), SpecialTokenRules(limit, settings.compatibility)]
        decoder = CachedDecoder(model.generator.network, encoded)
        found[variant] = beam_search(decoder, LogitsProcessorList(rules), settings.generation, max_length=limit)
    return found


def test_settings(model, expected):
    given, ours = expected["settings"], model.settings
    assert (ours.min_count, ours.max_length, ours.cleaner) == (
        given["min_count"],
        given["max_length"],
        given["cleaner"],
    )
    assert (ours.graph.top_k, ours.stage2.gate_loss_weight) == (given["top_k"], given["gate_loss_weight"])
    assert (list(FINDINGS), list(PROGRESSIONS)) == (given["findings"], given["progressions"])
    assert set(model.predictor.thresholds.positive) == {given["stage1_threshold"]}
    generation = given["generation"]
    assert ours.generation.beams == generation["num_beams"]
    assert ours.generation.no_repeat_ngram == generation["no_repeat_ngram_size"]
    assert ours.generation.length_penalty == generation["length_penalty"]
    assert [generation[f"{name}_token_id"] for name in ("decoder_start", "eos", "pad")] == [START_ID, END_ID, PAD_ID]


def test_cleaning(expected):
    for entry in expected["cleaning"]:
        assert (clean_mimic(entry["raw"]), clean_iu(entry["raw"])) == (entry["mimic"], entry["iu"])


def test_vocabulary_and_nodes(model, expected):
    assert list(model.generator.vocabulary.tokens) == expected["vocabulary"]
    assert list(model.generator.graph.nodes) == expected["graph_nodes"]


def test_targets_and_priors(model, corpus, studies, expected):
    assert corpus.split("test") == studies
    for study, entry in zip(studies, expected["studies"], strict=True):
        ids = model.generator.vocabulary.encode_target(study.report, model.settings.max_length)
        assert (study.prior_id, ids) == (entry["prior_id"], entry["target_ids"])
        assert model.generator.vocabulary.decode(ids) == entry["reference"]


def test_pixels(model, studies, expected):
    rows, columns = np.array(expected["settings"]["image"]["pixel_probe_row_col"]).T
    pixels = model.predictor.encoder.normalise(torch.from_numpy(read_pixels([study.image for study in studies], 224)))
    probes = [entry["pixel_probe"] for entry in expected["studies"]]
    np.testing.assert_allclose(pixels[:, 0, rows, columns].cpu(), probes, atol=1e-6, rtol=0)


def test_stage1(model, corpus, studies, cases, expected):
    ours = study_probabilities(model.predictor.heads, LiveImages(model.predictor.encoder), corpus, studies)
    given = [entry["stage1"] for entry in expected["studies"]]
    close = {"atol": 1e-5, "rtol": 0}
    np.testing.assert_allclose(ours.detection[:, :13], [entry["detection"] for entry in given], **close)
    np.testing.assert_allclose(ours.classification, [entry["classification"] for entry in given], **close)
    progressions = [entry["progression"] for entry in given if entry.get("progression")]
    np.testing.assert_allclose(ours.progression, progressions, **close)
    for case, entry in zip(cases, given, strict=True):
        assert [str(observation) for observation in case.observations] == entry["observations"]
        assert list(case.progressions) == (entry.get("progressions") or [])


def test_encoder_text_and_subgraphs(model, cases, expected):
    for case, entry in zip(cases, expected["studies"], strict=True):
        inputs = model.generator.inputs([case], torch.device("cpu"))
        assert inputs.observation_ids[0].tolist() == entry["observation_input_ids"]
        assert inputs.prior_report_ids.flatten().tolist() == (entry.get("prior_report_ids") or [])
        ours, given = model.generator.inputs.subgraph_of(case), entry["subgraph"]
        assert (list(ours.nodes), list(ours.candidates)) == (given["nodes"], given["candidates"])
        edges = [[source, RELATION_NAMES[relation], target] for source, relation, target in ours.edges]
        assert sorted(edges) == sorted(given["edges"])
        assert inputs.graph.gate_open.item() == given["gate_enabled"]


def test_teacher_forcing(model, studies, cases, expected):
    mixture, targets = model.generator.read(
        cases, [study.report for study in studies], LiveImages(model.generator.encoder)
    )
    measured = [
        ("target_log_probs", mixture.log_probs_of(targets), 5e-4),
        ("target_log_probs", mixture.log_probs().gather(-1, targets[..., None])[..., 0], 5e-4),
        ("graph_gate", mixture.graph.gate_logits.sigmoid(), 1e-4),
        ("prior_gate_last_layer", mixture.prior_gate, 1e-4),
    ]
    for name, values, tolerance in measured:
        for row, entry in zip(values.cpu(), expected["studies"], strict=True):
            np.testing.assert_allclose(row[: len(entry["target_ids"])], entry[name], atol=tolerance, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_generation(model, hypotheses, expected, variant):
    for hypothesis, entry in zip(hypotheses[variant], expected["studies"], strict=True):
        assert list(hypothesis.ids) == entry[variant]["ids"]
        assert model.generator.vocabulary.decode(hypothesis.ids) == entry[variant]["text"]
        if variant.startswith("beam"):
            assert hypothesis.score == pytest.approx(entry[variant]["score"], abs=1e-4)


def test_a_study_alone_gets_the_draft_that_it_gets_in_a_batch(model, cases, expected):
    for case, entry in zip(cases, expected["studies"], strict=True):
        unassessed = replace(case, observations=(), progressions=())
        assert model.draft([unassessed])[0].text == entry["beam4_ban"]["text"]


def losses(task, ids):
    positions = [[study.id for study in task.train_studies].index(study_id) for study_id in ids]
    denominators, inputs = task.denominators(positions), to_device(task.prepare(positions, 0), device_of(task))
    return {name: total.item() / denominators[name] for name, total in task(inputs).items()}, denominators


def test_stage1_losses(model, corpus, expected):
    batch = expected["training_batch"]
    images = LiveImages(model.predictor.encoder)
    task = Stage1Task(model.predictor.heads, images, corpus, model.settings, corpus.split("train"), [])
    ours, _ = losses(task, batch["ids"])
    assert ours["detection"] + ours["classification"] == pytest.approx(batch["stage1"]["observation"], abs=1e-4)
    assert ours["progression"] == pytest.approx(batch["stage1"]["progression"], abs=1e-4)
    assert math.fsum(ours.values()) == pytest.approx(batch["stage1"]["total"], abs=1e-4)


def test_stage2_losses(model, corpus, expected):
    ids, given = expected["training_batch"]["ids"], expected["training_batch"]["stage2"]
    images = LiveImages(model.generator.encoder)
    ours, denominators = losses(Stage2Task(model.generator, images, corpus, []), ids)
    assert denominators == {"nll": given["target_tokens"], "gate": len(ids) * given["padded_length"]}
    assert ours["nll"] == pytest.approx(given["nll"], abs=1e-4)
    assert ours["gate"] / 0.5 == pytest.approx(given["gate_unweighted"], abs=1e-4)
    assert math.fsum(ours.values()) == pytest.approx(given["total"], abs=1e-4)

    batch = [corpus.by_id[study_id] for study_id in ids]
    mixture, targets = model.generator.read([gold_case(corpus, s) for s in batch], [s.report for s in batch], images)
    labels = gate_labels(mixture.graph, targets).int()
    assert [row[real].tolist() for row, real in zip(labels, targets != PAD_ID, strict=True)] == given["gate_labels"]


@pytest.mark.parametrize("variant", VARIANTS[:4])
def test_metrics(model, corpus, studies, hypotheses, expected, variant):
    predictions = [
        Prediction(
            study.id, model.generator.vocabulary.decode(hypothesis.ids), study.report, study.prior_id is not None
        )
        for study, hypothesis in zip(studies, hypotheses[variant], strict=True)
    ]
    ours = score(predictions, corpus=corpus, protocol="recap", meteor=False).as_dict()
    for name, value in expected["metrics"][variant].items():
        assert ours[name.lower()] == pytest.approx(value, abs=1e-6), name


def test_the_commands_give_the_authors_drafts(cli, shared, parity_corpus, expected, tmp_path):
    assert cli("import", shared / "parity", "--out", tmp_path / "model").status == 0
    assert (
        cli("generate", tmp_path / "model", parity_corpus, "--split", "test", "--out", tmp_path / "p.csv").status == 0
    )
    with (tmp_path / "p.csv").open(newline="") as file:
        drafts = {row["id"]: row["hypothesis"] for row in csv.DictReader(file)}
    assert drafts == {entry["id"]: entry["beam4_ban"]["text"] for entry in expected["studies"]}
