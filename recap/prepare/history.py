"""Each study's prior: the patient's latest usable study that is certainly earlier. Ids and rows have no say."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath
from typing import Any

from recap.core.studies.study import View
from recap.core.studies.views import view_rank
from recap.prepare.records import Record

UNDATED = "studies without a date or order (they have no prior and are none)"
SIMULTANEOUS = "studies tied in time with another of the patient's (neither is the other's prior)"
TIED_PRIORS = "follow-ups whose prior was chosen among tied studies"
PASSED_OVER = "studies whose latest earlier study is unusable (an older one serves, if any)"
PRIOR_LOST = "studies without a prior, as their latest earlier study was left out"
NOT_FRONTAL = "follow-ups whose prior has no image known to be frontal"

_Span = tuple[Any, Any]  # First and last moment: both times or both orders.


@dataclass(slots=True, eq=False)
class _Visit:
    start: Any
    end: Any
    samples: list[Record]

    def face(self) -> Record:
        """The sample that stands for the study when it is a prior."""
        return min(self.samples, key=_preference)


def link_priors(
    usable: Iterable[Record], unusable: Iterable[Record], *, by: str, older_serves: bool = True
) -> Counter[str]:
    """Set `prior_id` by "time" or by "order". Returns how many studies met each special rule."""
    span_of = _time_span if by == "time" else _order_span
    counts: Counter[str] = Counter()
    lost = _visits_by_patient(unusable, span_of, Counter())
    for patient, visits in _visits_by_patient(usable, span_of, counts).items():
        counts[SIMULTANEOUS] += _simultaneous(visits)
        latest_lost = {visit: prior for visit, prior, _ in _latest_before(visits, lost.get(patient, ()))}
        for visit, prior, tied in _latest_before(visits, visits):
            targets = [sample for sample in visit.samples if not sample.prior_only]
            if not targets:
                continue
            gap = latest_lost[visit]
            if gap is not None and (prior is None or prior.end < gap.start):
                counts[PASSED_OVER if older_serves else PRIOR_LOST] += 1
                if not older_serves:
                    continue
            if prior is not None:
                face = prior.face()
                counts[TIED_PRIORS] += tied
                counts[NOT_FRONTAL] += face.images[0].view in (View.LATERAL, View.UNKNOWN)
                for sample in targets:
                    sample.prior_id = face.id
    return counts


def _time_span(record: Record) -> _Span | None:
    # An ISO time covers all that it is a prefix of: 2020 is neither before nor after 2020-03-04.
    return (record.time, f"{record.time}~") if record.time else None


def _order_span(record: Record) -> _Span | None:
    return None if record.order is None else (record.order, record.order)


def _visits_by_patient(
    records: Iterable[Record], span_of: Callable[[Record], _Span | None], counts: Counter[str]
) -> dict[str, list[_Visit]]:
    studies = defaultdict(list)
    for record in records:
        studies[record.patient, record.study_id or record.id].append(record)
    visits = defaultdict(list)
    for (patient, _), samples in studies.items():
        if spans := [span for sample in samples if (span := span_of(sample))]:
            start, end = min(spans)
            visits[patient].append(_Visit(start, end, samples))
        else:
            counts[UNDATED] += any(not sample.prior_only for sample in samples)
    return visits


def _latest_before(
    visits: Sequence[_Visit], candidates: Sequence[_Visit]
) -> Iterator[tuple[_Visit, _Visit | None, bool]]:
    """Each visit, the candidate that starts last of those that end before it, and whether another could be later."""
    waiting = sorted(candidates, key=attrgetter("end"), reverse=True)
    best, tied = None, False
    for visit in sorted(visits, key=attrgetter("start")):
        while waiting and waiting[-1].end < visit.start:
            candidate = waiting.pop()
            if best is None or best.end < candidate.start:
                best, tied = candidate, False
                continue
            tied = True
            if candidate.start == best.start and _preference(candidate.face()) < _preference(best.face()):
                best = candidate
        yield visit, best, tied


def _preference(record: Record) -> tuple[object, ...]:
    """Among tied studies, or a study's images: the best view, then a target's text, then the longest text."""
    image = record.images[0] if record.images else None
    view, name = (view_rank(image)[0], PurePath(image.path).name) if image else (len(View), "")
    return view, record.prior_only, -len(record.report), record.report, name, record.id


def _simultaneous(visits: Sequence[_Visit]) -> int:
    """Spans nest or are apart, so those that overlap follow the widest of them."""
    groups: list[list[_Visit]] = []
    for visit in sorted(visits, key=attrgetter("start")):
        if groups and visit.start <= groups[-1][0].end:
            groups[-1].append(visit)
        else:
            groups.append([visit])
    return sum(len(group) for group in groups if len(group) > 1)
