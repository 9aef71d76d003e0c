"""Data leakage: one patient or image in two splits, under another spelling or another file name."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from recap.core.files import digest_file
from recap.core.studies.corpus import Exclusion
from recap.core.studies.study import SPLITS
from recap.prepare.records import Person, Record
from recap.prepare.steps.cohort import Cohort

_IdentityKey = tuple[str, Hashable]  # What kind of thing two studies can share, and which one.

_ID_PART = re.compile(r"\d+|[^\W\d_]+")
_SAMPLE_BYTES = 4096


def find_copies(records: Iterable[Record]) -> dict[str, str]:
    """For each image file whose content another has too, the first of them. Few files are read whole."""
    groups = [sorted({image.path for record in records for image in record.images})]
    for fingerprint in (os.path.getsize, _digest_of_middle, lambda path: digest_file(Path(path))):
        groups = [alike for group in groups for alike in _alike(group, fingerprint)]
    return {path: group[0] for group in groups for path in group}


def _alike(paths: list[str], fingerprint: Callable[[str], Hashable]) -> list[list[str]]:
    groups = defaultdict(list)
    for path in paths:
        with suppress(OSError):  # It was there when the images were checked. Training will name it.
            groups[fingerprint(path)].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _digest_of_middle(path: str) -> bytes:
    with open(path, "rb", buffering=0) as stream:  # noqa: PTH123
        stream.seek(stream.seek(0, os.SEEK_END) // 2)
        return hashlib.sha256(stream.read(_SAMPLE_BYTES)).digest()


@lru_cache(maxsize=1 << 16)
def patient_key(patient: str) -> str:
    """`P-007`, `p 7` and `P7` may be one person. They share a split, though never a history."""
    parts = _ID_PART.findall("".join(unicodedata.normalize("NFKC", patient).casefold().split()))
    return " ".join(part.lstrip("0") or "0" for part in parts) or patient


def _identity_keys(record: Record, copies: Mapping[str, str]) -> Iterator[_IdentityKey]:
    yield "patient's id, spelt otherwise,", patient_key(record.patient)
    for image in record.images:
        yield "image", copies.get(image.path, image.path)


def linked_patients(records: Iterable[Record], copies: Mapping[str, str]) -> dict[str, str]:
    """For each patient, the first of all those who may be the same person (union-find)."""
    parents: dict[str, str] = {}
    first_seen: dict[_IdentityKey, str] = {}

    def root(patient: str) -> str:
        while (above := parents.setdefault(patient, patient)) != patient:
            parents[patient] = parents[above]
            patient = above
        return patient

    for record in records:
        for key in _identity_keys(record, copies):
            first, second = sorted((root(record.patient), root(first_seen.setdefault(key, record.patient))))
            parents[second] = first
    return {patient: root(patient) for patient in parents}


def remove_leaks(
    cohort: Cohort, copies: Mapping[str, str], published: Mapping[str, str | None]
) -> dict[str, list[str]]:
    """Remove each study that shares something with one in a later of train, val and test, even as a prior.

    A leak within the `published` split stays. Returns those, by reason.
    """
    records, removed, kept = cohort.records.values(), [], defaultdict(list)
    held_out = {
        key: r for split in SPLITS[1:] for r in records if r.split == split for key in _identity_keys(r, copies)
    }
    for record in records:
        for key in _identity_keys(record, copies) if record.split != SPLITS[-1] else ():
            if (other := held_out.get(key, record)).split != record.split:
                reason = f"in {record.split}, but its {key[0]} is in {other.split}"
                if all(published.get(each.id) == each.split for each in (record, other)):
                    kept[reason].append(f"{record.id} with {other.id}")
                else:
                    removed.append(Exclusion(record.id, reason, f"{record.origin}; {other.origin}"))
                break
    cohort.remove(removed)
    return dict(kept)


def may_be_held_out(unknown: Iterable[Record], records: Iterable[Record]) -> Iterator[Record]:
    """Those studies of an unknown patient whose header does not show them to be nobody in val or test."""
    held_out = {record.person for record in records if record.split in SPLITS[1:]}
    births, names = {each.birth_date for each in held_out}, {each.names for each in held_out}
    undated = [each for each in held_out if not each.birth_date]
    for record in unknown:
        own = record.person
        agrees = (own.birth_date and own.birth_date in births) or (own.names and own.names in names)
        if agrees or not all(_differ(own, other) for other in (undated if own.birth_date else held_out)):
            yield record


def _differ(first: Person, second: Person) -> bool:
    """Without birth dates. A part of a name outlasts a marriage or a slip."""
    if first.names and second.names:
        return first.names.isdisjoint(second.names)
    return bool(first.sex and second.sex and first.sex != second.sex)
