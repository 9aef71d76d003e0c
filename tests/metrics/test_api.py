import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pycocoevalcap.bleu.bleu import Bleu

from recap import RecapError, score

DRAFTS = ["small left effusion is seen .", "the lungs are clear .", "new mild edema is seen ."] * 100
REFERENCES = ["large left effusion is seen .", "the lungs are clear .", "mild edema is seen today ."] * 100


def test_each_studys_scores_are_its_own_in_the_order_given():
    ids = list(range(len(DRAFTS), 0, -1))
    scores = score(DRAFTS, REFERENCES, ids=ids, protocol="as-is", meteor=False, resamples=0)
    wrapped = [{n: [text] for n, text in enumerate(texts)} for texts in (REFERENCES, DRAFTS)]
    assert list(scores.per_study["bleu_4"]) == pytest.approx(Bleu().compute_score(*wrapped, verbose=0)[1][3], abs=1e-6)
    assert list(scores.per_study.index) == list(map(str, ids)) and "ce_macro_f1" not in scores.per_study
    for key in ("rouge_l", "cider", "ce_example_f1", "details_stated"):
        assert scores.per_study[key].mean() == pytest.approx(scores[key])


def test_lists_dicts_and_pandas_give_the_same_scores():
    frame = pd.DataFrame({"draft": DRAFTS[:6], "reference": REFERENCES[:6], "patient": [1, 1, 2, 2, 3, np.nan]})
    options = {"meteor": False, "follow_ups": np.arange(6) > 1}
    listed = score(DRAFTS[:6], iter(REFERENCES[:6]), patient_ids=[*"11223", None], **options)
    assert (listed["patients"], listed["follow_ups"]) == (4, 4)
    assert score(frame.draft, frame.reference, patient_ids=frame.patient, **options) == listed
    backwards = {n: [text] for n, text in frame.reference[::-1].items()}
    assert score(frame.draft.to_dict(), backwards, patient_ids=frame.patient, **options) == listed
    low, high = listed.intervals["rouge_l"]
    assert low < listed["rouge_l"] < high and listed.signature in str(listed)


def rouge_l(drafts, references):
    return [0, 0]


@pytest.mark.parametrize(
    ("drafts", "references", "options", "message"),
    [
        ("Edema.", "Edema.", {}, "must be a list"),
        (["a", "b"], ["a"], {}, "1 references for 2 studies"),
        (["a", np.nan], ["a", "b"], {}, "draft of study 1 is a float"),
        (["a"], [["a", "b"]], {}, "reference of study 0 is a list"),
        ({"x": "a"}, {"y": "a"}, {}, "differ in the id x, y"),
        ([], [], {}, "nothing to score"),
        (["a"], None, {}, "needs references"),
        (["a"], ["a"], {"follow_ups": ["no"]}, "True or False"),
        (["a", "b"], ["a", "b"], {"metrics": [lambda *_: 0.5]}, "a list of 2 numbers"),
        (["a", "b"], ["a", "b"], {"metrics": [lambda *_: [1, None]]}, "no number for 1"),
        (["a", "b"], ["a", "b"], {"metrics": [rouge_l]}, "of its own called 'rouge_l'"),
    ],
)
def test_mistakes_get_one_message(drafts, references, options, message):
    with pytest.raises(RecapError, match=message):
        score(drafts, references, meteor=False, **options)


def test_it_needs_no_torch_even_with_an_own_metric(tmp_path):
    (tmp_path / "own.py").write_text("def length(drafts, references):\n    return [len(each) for each in drafts]")
    program = (
        "import sys; sys.modules['torch'] = None; from recap import score; "
        f"print(score(['Edema.'], ['Edema.'], meteor=False, metrics=['{tmp_path}/own.py:length'])['length'])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "6.0\n"
