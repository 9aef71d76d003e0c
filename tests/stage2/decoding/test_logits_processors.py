import pytest
import torch

from stage1.image_sources import LiveImages
from stage2.decoding.kv_cache import CachedDecoder
from stage2.decoding.logits_processors import ClassifierFreeGuidance, NoRepeatNGram, without_findings


@pytest.mark.parametrize(("size", "banned"), [(0, []), (1, [1, 2, 3, 4]), (2, [3, 4]), (3, [3]), (9, [])])
def test_repeat_ban(size, banned):
    log_probs = NoRepeatNGram(size)(torch.tensor([[[0, 1, 2, 3, 2, 4, 1, 2]]]), torch.zeros(1, 1, 6))
    assert log_probs.isinf().nonzero()[:, 2].tolist() == banned


def test_guidance_adds_a_share_of_what_the_findings_change(make_generator, cases):
    generator = make_generator()
    ill = next(case for case in cases if without_findings(case) != case)
    normal = without_findings(ill)
    assert [each.finding for each in normal.observations if each.positive] == ["No Finding"]
    assert without_findings(normal) == normal

    contexts = [generator.encode([case], LiveImages(generator.encoder)) for case in (ill, normal)]
    start = torch.zeros(1, 1, 1, dtype=torch.long)
    own, plain = (CachedDecoder(generator.network, context).step(start).flatten() for context in contexts)
    guided = ClassifierFreeGuidance(CachedDecoder(generator.network, contexts[1]), 0.5)(
        start, own[None, None]
    ).flatten()
    first, second = own.topk(2).indices
    odds = [log_probs[first] - log_probs[second] for log_probs in (own, plain, guided)]
    assert odds[0] != odds[1]
    torch.testing.assert_close(odds[2], odds[0] + 0.5 * (odds[0] - odds[1]))
