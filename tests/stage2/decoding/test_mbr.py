"""Bans, samples, and the choice among candidates."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recap.core.studies.observations import Observation, Progression
from recap.core.text.vocabulary import END_ID, UNKNOWN, UNKNOWN_ID
from recap.metrics.nlg.text import bleu, rouge_l
from recap.reports.labellers.comparisons import makes_comparison
from stage1.image_sources import LiveImages
from stage2.data.cases import Case
from stage2.decoding.mbr import disagreements, expected_utilities, mbr_ranked
from stage2.decoding.sampling import sample
from stage2.decoding.sentence_mbr import sentence_mbr

TEXTS = st.lists(st.sampled_from("abc"), min_size=4, max_size=70).map(" ".join)


@given(st.lists(TEXTS, min_size=2, max_size=4))
def test_the_utility_is_the_scorers_bleu_plus_rouge(candidates):
    first, *others = candidates
    expected = bleu([first] * len(others), others)[3] + np.mean([rouge_l(first, other) for other in others])
    assert expected_utilities(candidates)[0] == pytest.approx(expected, abs=1e-3)


def test_agreement_with_stage_1_outweighs_the_majority():
    normal, large = "the lungs are clear . the heart is normal .", "the lungs are clear . the heart is enlarged ."
    case = Case("", observations=(Observation("Cardiomegaly", True),))
    assert mbr_ranked([large, normal, normal], case, 0) == [normal, large]
    assert mbr_ranked([large, normal, normal], case, 0.5) == [large, normal]


def test_a_candidate_without_a_word_comes_last():
    assert mbr_ranked([". .", ". .", "", "no effusion ."], Case(""), 0)[0] == "no effusion ."
    assert sentence_mbr([". .", ". .", ". . no effusion ."], Case("")) == "no effusion ."


def test_a_wrong_direction_is_a_disagreement():
    case = Case("", observations=(Observation("Edema", True),), finding_progressions=(("Edema", Progression.WORSE),))
    drafts = ["edema has worsened .", "edema has improved .", "new effusion ."]
    assert [disagreements(draft, case) for draft in drafts] == [0, 1, 3]


MILD = ("ablation=no_prr", "stage2.initial_deviation=0.1")  # So that no favourite crowds out the others.


def peaked(generator, *favourites):
    """Makes these tokens, the full stop and the end likely."""
    ids = [END_ID, *(generator.vocabulary.ids[token] for token in (".", *favourites))]
    generator.network.output_bias.data[ids] = 10.0
    return generator


@torch.no_grad()
def test_samples_follow_the_models_distribution(make_generator, cases):
    generator = peaked(make_generator(*MILD), "left", "right")
    start = generator.prepare_search(cases[:1], LiveImages(generator.encoder))
    decoder, _ = start(False)
    probabilities = decoder.step(decoder.start_tokens).exp().flatten().index_fill(0, torch.tensor(END_ID), 0)
    probabilities = probabilities * (probabilities >= 0.02)
    firsts = Counter(
        ids[0] for seed in range(8) for ids in sample(*start(False), count=40, seed=seed, max_length=40)[0]
    )
    assert firsts.total() > 250 and len(firsts) > 1
    expected = {
        token: (probabilities[token] / probabilities.sum()).item()
        for token in probabilities.nonzero().flatten().tolist()
    }
    assert {token: count / firsts.total() for token, count in firsts.items()} == pytest.approx(expected, abs=0.08)


def test_candidates_do_not_depend_on_the_batch(make_generator, cases):
    generator = peaked(make_generator(*MILD, "generation.guidance=0.3"), "left", "right")
    images = LiveImages(generator.encoder)
    together = generator.candidates(cases, images, samples=18)
    assert together == [generator.candidates([case], images, samples=18)[0] for case in cases]
    assert all(len(set(own)) > 2 for own in together)


@pytest.mark.parametrize("favourites", [("stable",), ("effusion", "increased")], ids=["word", "phrase"])
def test_only_a_follow_up_may_compare(make_generator, cases, favourites):
    def comparing(ban):
        generator = peaked(make_generator(*MILD, f"generation.ban_false_priors={ban}"), *favourites)
        found = generator.candidates(cases, LiveImages(generator.encoder), samples=16)
        return [any(map(makes_comparison, own)) for own in found]

    free, follow_ups = comparing(False), [case.prior is not None for case in cases]
    assert any(compares and not follow_up for compares, follow_up in zip(free, follow_ups, strict=True))
    assert comparing(True) == [compares and follow_up for compares, follow_up in zip(free, follow_ups, strict=True)]


@pytest.mark.parametrize("ban", [False, True])
def test_the_unknown_token_can_be_banned(make_generator, cases, ban):
    generator = make_generator(f"generation.ban_unknown={ban}")
    generator.network.output_bias.data[UNKNOWN_ID] = 20.0
    drafts = generator.write(cases, LiveImages(generator.encoder))
    assert any(UNKNOWN in draft for draft in drafts) != ban  # In some, the untrained gate picks the graph's words.


SAMPLES = [
    "the lungs are clear . the heart is normal in size . no pleural effusion . the bones are intact .",
    "the lungs are clear . there is mild cardiomegaly . no pleural effusion . the bones are intact .",
    "there is a left opacity . normal heart size . no pleural effusion . osseous structures are intact .",
    "there is a left opacity . cardiomegaly is within normal limits . small right effusion . the bones are intact .",
    "there is a left opacity . there is mild cardiomegaly . there is no pneumothorax .",
    "the lungs are clear . the heart is normal in size . no pleural effusion . . the bones are intact .",
]


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ((), ["the lungs are clear", "the heart is normal in size", "no pleural effusion", "the bones are intact"]),
        (
            ("Cardiomegaly", "Lung Opacity"),
            ["there is a left opacity", "there is mild cardiomegaly", "no pleural effusion"],
        ),
    ],
)
def test_a_composition_has_the_findings_once_each_and_nothing_that_denies_them(findings, expected):
    case = Case("", observations=tuple(Observation(finding, True) for finding in findings))
    sentences = sentence_mbr(SAMPLES, case).removesuffix(" .").split(" . ")
    assert [each for each in sentences if each in expected] == expected
    assert set(sentences) - set(expected) <= {"there is no pneumothorax", "the bones are intact"}


def test_without_negatives_stage_2_is_still_told_what_has_resolved(make_generator, cases):
    absent = tuple(Observation(finding, False) for finding in ("Edema", "Fracture", "No Finding"))
    follow_up = next(case for case in cases if case.prior)
    case = replace(follow_up, observations=absent, finding_progressions=(("Edema", Progression.BETTER),))
    assert make_generator("stage2.reads_negatives=false").inputs.visible(case).observations == absent[::2]
