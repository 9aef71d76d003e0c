"""Each study's prior: the patient's latest usable study that is certainly earlier. Ids and rows have no say."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

from recap.core.studies.study import View
from recap.core.studies.timeline import Time, Timeline, is_before
from recap.core.studies.views import view_rank
from recap.prepare.records import Record

UNDATED = "studies without a date or order (they have no prior and are none)"
SIMULTANEOUS = "studies tied in time with another of the patient's (neither is the other's prior)"
TIED_PRIORS = "follow-ups whose prior was chosen among tied studies"
PASSED_OVER = "studies whose latest earlier study is unusable (an older one serves, if any)"
PRIOR_LOST = "studies without a prior, as their latest earlier study was left out"
NOT_FRONTAL = "follow-ups whose prior has no image known to be frontal"


@dataclass(slots=True, eq=False)
class _Visit:
    """One study, which is several samples where the unit is the image."""

    time: Time
    samples: list[Record]
    best: Record  # The sample that stands for the study when it is a prior.


def link_priors(
    usable: Iterable[Record], unusable: Iterable[Record], *, by: str, older_serves: bool = True
) -> Counter[str]:
    """Set `prior_id` by "time" or by "order". Returns how many studies met each special rule."""
    counts: Counter[str] = Counter()
    excluded = _visits_by_patient(unusable, by, Counter())
    for patient, visits in _visits_by_patient(usable, by, counts).items():
        timeline = Timeline(sorted(visits, key=lambda visit: _preference(visit.best)), attrgetter("time"))
        lost_timeline = Timeline(excluded.get(patient, ()), attrgetter("time"))
        for visit in sorted(visits, key=attrgetter("time")):
            counts[SIMULTANEOUS] += any(other is not visit for other in timeline.tied_with(visit.time))
            targets = [sample for sample in visit.samples if not sample.prior_only]
            if not targets:
                continue
            prior, lost = (next(each.before(visit.time), None) for each in (timeline, lost_timeline))
            if lost and (prior is None or is_before(prior.time, lost.time)):
                counts[PASSED_OVER if older_serves else PRIOR_LOST] += 1
                if not older_serves:
                    continue
            if prior:
                rivals = (other for other in timeline.tied_with(prior.time) if other is not prior)
                counts[TIED_PRIORS] += any(is_before(other.time, visit.time) for other in rivals)
                counts[NOT_FRONTAL] += prior.best.images[0].view in (View.LATERAL, View.UNKNOWN)
                for sample in targets:
                    sample.prior_id = prior.best.id
    return counts


def _visits_by_patient(records: Iterable[Record], by: str, counts: Counter[str]) -> dict[str, list[_Visit]]:
    studies = defaultdict(list)
    for record in records:
        studies[record.patient, record.study_id or record.id].append(record)
    visits = defaultdict(list)
    for (patient, _), samples in studies.items():
        orders = [(each.order,) for each in samples if each.order is not None]
        stated: list[Time] = [each.time for each in samples] if by == "time" else orders
        if time := min(filter(None, stated), default=None):
            visits[patient].append(_Visit(time, samples, min(samples, key=_preference)))
        else:
            counts[UNDATED] += any(not sample.prior_only for sample in samples)
    return visits


def _preference(record: Record) -> tuple[object, ...]:
    """Among tied studies, or a study's images: the best view, then a target's text, then the longest text."""
    image = record.images[0] if record.images else None
    view, name = (view_rank(image)[0], os.path.basename(image.path)) if image else (len(View), "")  # noqa: PTH119
    return view, record.prior_only, -len(record.report), record.report, name, record.id
