from dataclasses import replace

import pytest

from recap.core.studies.observations import Observation, Progression
from stage2.data.cases import Case, PriorRecord

EDEMA, WORSE = (Observation("Edema", True),), Progression.WORSE
PRIOR = PriorRecord("prior.png", "Edema.", EDEMA)
CASE = Case("now.png", PRIOR, EDEMA, (WORSE,), (("Edema", WORSE),), lateral="side.png", older=(PRIOR,))
NO_CHANGE = replace(CASE, progressions=(), finding_progressions=())


@pytest.mark.parametrize(
    ("dropped", "expected"),
    [
        ("lateral", replace(CASE, lateral=None)),
        ("observations", replace(CASE, observations=(), finding_progressions=())),
        ("priors", NO_CHANGE.with_priors([])),
        ("prior_images", NO_CHANGE.with_priors([PriorRecord(None, "Edema.", EDEMA)] * 2)),
        ("prior_reports", CASE.with_priors([PriorRecord("prior.png", None, ())] * 2)),
    ],
)
def test_an_input_takes_with_it_what_derives_from_it(dropped, expected):
    assert CASE.without(dropped) == expected


def test_a_model_gets_as_many_priors_and_views_as_it_reads():
    assert CASE.limited_to(priors=2, views=2) == CASE
    assert CASE.limited_to(priors=1, views=1) == replace(CASE, older=(), lateral=None)
    assert CASE.limited_to(priors=0, views=2) == NO_CHANGE.with_priors([])
