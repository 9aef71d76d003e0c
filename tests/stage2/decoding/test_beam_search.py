import pytest
import torch

from recap.core.text.vocabulary import END_ID, SPECIAL_TOKENS, UNKNOWN_ID
from stage1.image_sources import LiveImages
from stage2.decoding.beam_search import ban_repeats
from stage2.decoding.logits_processors import GuidedStepper, Stepper, without_findings


@pytest.fixture
def wordy(make_writer):
    """Makes writers whose drafts end at different lengths."""

    def make(*overrides):
        writer = make_writer(*overrides)
        writer.network.output_bias.data[END_ID] = 3.0
        return writer

    return make


@pytest.mark.parametrize(("beams", "guidance"), [(1, 0), (4, 0), (4, 0.5)])
def test_batched_equals_alone(wordy, cases, beams, guidance):
    writer = wordy(f"generation.beams={beams}", f"generation.guidance={guidance}", "generation.no_repeat_ngram=2")
    images = LiveImages(writer.encoder)
    together = [hypothesis.ids for hypothesis in writer.search(cases, images)]
    assert len({len(ids) for ids in together}) > 1
    assert together == [writer.search([case], images)[0].ids for case in cases]


def test_a_cached_search_scores_its_draft_as_an_uncached_pass_does(wordy, cases):
    writer = wordy("generation.no_repeat_ngram=2")
    images = LiveImages(writer.encoder)
    for case, hypothesis in zip(cases, writer.search(cases, images), strict=True):
        ids = torch.tensor([hypothesis.ids])
        log_probs = writer.network(writer.encode([case], images), ids).log_probs_of(ids)[0]
        forced = len(hypothesis.ids) == writer.settings.max_length - 1
        assert hypothesis.score == pytest.approx(
            log_probs[: -1 if forced else None].sum().item() / len(log_probs), abs=1e-4
        )


@pytest.mark.parametrize(("compatibility", "last"), [(True, UNKNOWN_ID), (False, END_ID)])
def test_the_token_forced_at_the_limit(make_writer, cases, compatibility, last):
    writer = make_writer(f"compatibility={compatibility}", "max_length=6")
    writer.network.output_bias.data[END_ID] = -50
    assert {hypothesis.ids[4:] for hypothesis in writer.search(cases, LiveImages(writer.encoder))} == {(last,)}


def test_observation_tokens_are_never_written(make_writer, cases):
    writer = make_writer()
    writer.network.output_bias.data[UNKNOWN_ID + 1 : len(SPECIAL_TOKENS)] = 50
    written = {token for hypothesis in writer.search(cases, LiveImages(writer.encoder)) for token in hypothesis.ids}
    assert written and written.isdisjoint(range(UNKNOWN_ID + 1, len(SPECIAL_TOKENS)))


@pytest.mark.parametrize(("size", "banned"), [(0, []), (1, [1, 2, 3, 4]), (2, [3, 4]), (3, [3]), (9, [])])
def test_repeat_ban(size, banned):
    log_probs = torch.zeros(1, 1, 6)
    ban_repeats(log_probs, torch.tensor([[[1, 2, 3, 2, 4, 1, 2]]]), size)
    assert log_probs.isinf().nonzero()[:, 2].tolist() == banned


def test_guidance_adds_a_share_of_what_the_findings_change(make_writer, cases):
    writer = make_writer()
    ill = next(case for case in cases if without_findings(case) != case)
    normal = without_findings(ill)
    assert [each.finding for each in normal.observations if each.positive] == ["No Finding"]
    assert without_findings(normal) == normal

    contexts = [writer.encode([case], LiveImages(writer.encoder)) for case in (ill, normal)]
    start = torch.zeros(1, 1, dtype=torch.long)
    own, plain = (Stepper(writer.network, context).log_probs(start, 0).flatten() for context in contexts)
    guided = GuidedStepper(writer.network, *contexts, 0.5).log_probs(start, 0).flatten()
    first, second = own.topk(2).indices
    odds = [log_probs[first] - log_probs[second] for log_probs in (own, plain, guided)]
    assert odds[0] != odds[1]
    torch.testing.assert_close(odds[2], odds[0] + 0.5 * (odds[0] - odds[1]))
