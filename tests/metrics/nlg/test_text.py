import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from recap.metrics.nlg import cider, text

SENTENCES = st.lists(st.sampled_from(["a", "b", "c", "."]), max_size=12).map(" ".join)


def test_bleu_worked_on_paper():
    # 4 of 5 words, 3 of 4 pairs, 2 of 3 triples, 1 of 2 runs of four; the reference is 6 words long.
    brevity = math.exp(1 - 6 / 5)
    expected = [brevity * value for value in (4 / 5, (3 / 5) ** (1 / 2), (2 / 5) ** (1 / 3), (1 / 5) ** (1 / 4))]
    assert text.bleu(["a b c d x"], ["a b c d e f"]) == pytest.approx(expected)


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=5))
def test_bleu_from_counts_is_pycocoevalcaps(pairs):
    drafts, references = zip(*pairs, strict=True)
    as_coco = [{index: [report] for index, report in enumerate(side)} for side in (references, drafts)]
    assert text.bleu(drafts, references) == pytest.approx(Bleu(4).compute_score(*as_coco, verbose=0)[0], abs=1e-12)


def test_rouge_worked_on_paper():
    precision, recall = 2 / 3, 2 / 4
    expected = 2.44 * precision * recall / (recall + 1.44 * precision)
    assert text.rouge_l("a x c", "a b c d") == pytest.approx(expected)
    assert text.rouge_l(" a\nx  c", "a b\tc d ") == pytest.approx(expected)


def test_empty_text_scores_nothing():
    assert text.rouge_l("", "") == 0
    assert text.bleu([""], ["a b"]) == (0, 0, 0, 0)
    assert cider.cider(["", "a"], ["a", ""]).tolist() == [0, 0]


@given(SENTENCES.filter(bool), SENTENCES.filter(bool))
def test_rouge_is_pycocoevalcaps_to_the_last_digit(draft, reference):
    assert text.rouge_l(draft, reference) == Rouge().calc_score([draft], [reference])


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=7))
def test_cider_is_pycocoevalcaps_to_the_last_digit(pairs):
    drafts, references = zip(*pairs, ("a b", "d"), strict=True)
    as_coco = [{index: [report] for index, report in enumerate(side)} for side in (references, drafts)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cider, "_REPORTS_AT_ONCE", 3)
        assert cider.cider(drafts, references).tolist() == Cider().compute_score(*as_coco)[1].tolist()


def test_a_temporal_word_counts_once_a_report():
    assert text.temporal_counts("stable , stable and new", "stable but larger and worse") == [1, 2, 3]


@pytest.mark.parametrize(
    ("draft", "repeats"),
    [
        ("the ribs are whole . no fluid . the ribs are whole .", True),
        ("the ribs are whole. the ribs are whole", True),
        ("there is is is fluid .", True),
        ("fluid at the base at the base at the base", True),
        ("no change . ribs whole . no change .", False),
        ("there is no fluid . there is no mass . there is no air .", False),
        ("a 1.5 cm mass . a 1.5 cm cyst .", False),
        ("seen on xxxx xxxx xxxx and [UNK] [UNK] [UNK] .", False),
        ("", False),
    ],
)
def test_repetition(draft, repeats):
    assert text.repeats_itself(draft) is repeats
