"""Cohort selection: which records are still included, and why the others are not."""

import re
from collections.abc import Iterable
from dataclasses import replace

from recap.core.studies.corpus import Exclusion
from recap.prepare.records import Record
from recap.prepare.steps.screening import text_as_prior

_SURROGATE = re.compile(r"[\ud800-\udfff]")  # JSON can spell these; UTF-8 cannot.


class Cohort:
    """The records by id. One leaves only with an `Exclusion`, so that nothing is dropped silently."""

    def __init__(self, entries: Iterable[Record | Exclusion]) -> None:
        self.exclusions: list[Exclusion] = []
        self.records: dict[str, Record] = {}
        self.removed: dict[str, Record] = {}
        self._demoted: dict[str, int] = {}  # No targets, but perhaps priors. The value is the exclusion's index.
        for entry in entries:
            if isinstance(entry, Exclusion):
                self.exclusions.append(entry)
            elif _SURROGATE.search("".join((entry.id, entry.report, *entry.extra.values()))):
                self.exclusions.append(Exclusion(entry.origin, "bad row", "its text is not valid Unicode"))
            elif (first := self.records.setdefault(entry.id, entry)) is not entry:
                self.exclusions.append(Exclusion(entry.id, "duplicate id", f"{entry.origin}; kept {first.origin}"))

    def targets(self) -> list[Record]:
        return [record for record in self.records.values() if not record.prior_only]

    def remove(self, faults: Iterable[Exclusion]) -> None:
        for fault in list(faults):
            self.removed[fault.id] = self.records.pop(fault.id)
            if self._demoted.pop(fault.id, None) is None:  # One reason a study.
                self.exclusions.append(fault)

    def demote(self, faults: Iterable[Exclusion]) -> None:
        """These are never trained on or scored. Those with some text wait to see if they are someone's prior."""
        for fault in list(faults):
            record = self.records[fault.id]
            if text := text_as_prior(record):
                record.report, record.prior_only, record.prior_id = text, True, None
                self._demoted[fault.id] = len(self.exclusions)
                self.exclusions.append(fault)
            else:
                self.remove([fault])

    def drop_unused_priors(self) -> int:
        """Returns how many of them the source offered as history only. The others are exclusions already."""
        needed = {record.prior_id for record in self.records.values()}
        unused = [record.id for record in self.records.values() if record.prior_only and record.id not in needed]
        for study_id in unused:
            del self.records[study_id]
        for study_id, index in self._demoted.items():
            if study_id in needed:
                fault = self.exclusions[index]
                self.exclusions[index] = replace(fault, reason=f"{fault.reason} (study kept as a prior only)")
        return sum(study_id not in self._demoted for study_id in unused)
