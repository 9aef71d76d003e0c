"""Checks on the priors that a source names, and the patients that they imply."""

from collections.abc import Iterator, Mapping, Set

from recap.core.studies.corpus import Exclusion
from recap.prepare.records import Record


def cut_impossible_links(records: Mapping[str, Record]) -> Iterator[Exclusion]:
    """Cut links that cannot be true or would leak between splits. Their studies stay, as first visits."""
    for record in records.values():
        prior = records.get(record.prior_id or "")
        if prior is None:
            continue
        if prior is record:
            yield _cut(record, "prior is the study itself")
        elif record.patient_id and prior.patient_id and record.patient_id != prior.patient_id:
            yield _cut(record, "prior of another patient")
        elif record.split != prior.split:
            yield _cut(record, "prior in another split")
    for record in _on_cycles(records):
        yield _cut(record, "priors form a cycle")


def cut_dangling_links(records: Mapping[str, Record], excluded: Set[str]) -> Iterator[Exclusion]:
    for record in records.values():
        if record.prior_id is not None and record.prior_id not in records:
            yield _cut(record, "prior excluded" if record.prior_id in excluded else "prior not in the source")


def cut_copied_priors(records: Mapping[str, Record], copies: Mapping[str, str]) -> Iterator[Exclusion]:
    """Where progressions come from labels, one picture listed twice would teach a change that nothing shows."""
    for record in records.values():
        if record.prior_id is not None:
            own, earlier = record.images[0].path, records[record.prior_id].images[0].path
            if copies.get(own, own) == copies.get(earlier, earlier):
                yield _cut(record, "prior has the same image")


def name_patients(records: Mapping[str, Record]) -> None:
    """Studies that priors connect share a patient: one that the source names, else the id of the earliest study."""
    roots: dict[str, str] = {}
    for start in records:
        chain, current = [], start
        while current not in roots and current in records and (prior_id := records[current].prior_id) is not None:
            chain.append(current)
            current = prior_id
        roots.update(dict.fromkeys([*chain, current], roots.get(current, current)))
    named = {roots[record.id]: record.patient_id for record in records.values() if record.patient_id}
    for record in records.values():
        record.patient_id = record.patient_id or named.get(roots[record.id], roots[record.id])


def _on_cycles(records: Mapping[str, Record]) -> list[Record]:
    reached_from: dict[str, str] = {}
    cyclic = []
    for start in records:
        chain, current = [], start
        while current in records and current not in reached_from:
            reached_from[current] = start
            chain.append(current)
            current = records[current].prior_id or ""
        if chain and reached_from.get(current) == start:
            cyclic += [records[study_id] for study_id in chain[chain.index(current) :]]
    return cyclic


def _cut(record: Record, reason: str) -> Exclusion:
    exclusion = Exclusion(record.id, f"{reason} (study kept as a first visit)", f"prior {record.prior_id}")
    record.prior_id = None
    return exclusion
