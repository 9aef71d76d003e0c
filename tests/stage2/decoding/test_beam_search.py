import pytest
import torch

from recap.core.text.vocabulary import END_ID, SPECIAL_TOKENS, UNKNOWN_ID
from stage1.image_sources import LiveImages
from stage2.decoding.beam_search import beam_search
from stage2.decoding.logits_processors import LogitsProcessorList
from stage2.decoding.sampling import sample
from tests.simulated_device import on_simulated_device, waits


@torch.no_grad()
def search(generator, cases):
    settings, start = generator.settings, generator.prepare_search(cases, LiveImages(generator.encoder))
    return beam_search(*start(settings.compatibility), settings.generation, max_length=settings.max_length)


@pytest.fixture
def wordy(make_generator):
    """Makes generators whose drafts end at different lengths."""

    def make(*overrides):
        generator = make_generator(*overrides)
        generator.network.output_bias.data[END_ID] = 3.0
        return generator

    return make


@pytest.mark.parametrize(("beams", "guidance"), [(1, 0), (4, 0), (4, 0.5)])
def test_batched_equals_alone(wordy, cases, beams, guidance):
    generator = wordy(f"generation.beams={beams}", f"generation.guidance={guidance}", "generation.no_repeat_ngram=2")
    together = [hypothesis.ids for hypothesis in search(generator, cases)]
    assert len({len(ids) for ids in together}) > 1
    assert together == [search(generator, [case])[0].ids for case in cases]


def test_a_cached_search_scores_its_draft_as_an_uncached_pass_does(wordy, cases):
    generator = wordy("generation.no_repeat_ngram=2")
    images = LiveImages(generator.encoder)
    for case, hypothesis in zip(cases, search(generator, cases), strict=True):
        ids = torch.tensor([hypothesis.ids])
        log_probs = generator.network(generator.encode([case], images), ids).log_probs_of(ids)[0]
        forced = len(hypothesis.ids) == generator.settings.max_length - 1
        assert hypothesis.score == pytest.approx(
            log_probs[: -1 if forced else None].sum().item() / len(log_probs), abs=1e-4
        )


@pytest.mark.parametrize(("compatibility", "last"), [(True, UNKNOWN_ID), (False, END_ID)])
def test_the_token_forced_at_the_limit(make_generator, cases, compatibility, last):
    generator = make_generator(f"compatibility={compatibility}", "max_length=6")
    generator.network.output_bias.data[END_ID] = -50
    assert {hypothesis.ids[4:] for hypothesis in search(generator, cases)} == {(last,)}


def test_observation_tokens_are_never_written(make_generator, cases):
    generator = make_generator()
    generator.network.output_bias.data[UNKNOWN_ID + 1 : len(SPECIAL_TOKENS)] = 50
    written = {token for hypothesis in search(generator, cases) for token in hypothesis.ids}
    assert written and written.isdisjoint(range(UNKNOWN_ID + 1, len(SPECIAL_TOKENS)))


@pytest.mark.parametrize("samples", [0, 2])
@torch.no_grad()
def test_a_step_waits_for_the_device_only_to_test_for_the_end(wordy, cases, samples, monkeypatch):
    process, steps = LogitsProcessorList.__call__, []

    def counted(processors, tokens, log_probs):
        steps.append((len(found), len(tokens)))
        return process(processors, tokens, log_probs)

    monkeypatch.setattr(LogitsProcessorList, "__call__", counted)
    generator = wordy("generation.guidance=0.5", "generation.no_repeat_ngram=2")
    with on_simulated_device() as device:
        start = generator.to(device).prepare_search(cases, LiveImages(generator.encoder))(False)
        limit = generator.settings.max_length
        with waits() as found:
            if samples:
                sample(*start, count=samples, seed=0, max_length=limit)
            else:
                beam_search(*start, generator.settings.generation, max_length=limit)
    waits_before, batch_sizes = zip(*steps, strict=True)
    assert waits_before == tuple(range(len(steps))), found
    assert len(set(batch_sizes)) > 1 and len(found) <= len(steps) + 2  # The drafts and their scores are read last.
