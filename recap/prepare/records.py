"""What a format's reader hands to the builder."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from recap.core.studies.corpus import Exclusion
from recap.core.studies.observations import Labels, Progression
from recap.core.studies.study import Box, StudyImage
from recap.core.tabular.cells import name_key


@dataclass(frozen=True, slots=True, repr=False)
class Person:
    """A patient's demographics in an image's header, to detect leakage. They are never stored."""

    names: frozenset[str] = frozenset()
    birth_date: str = ""
    sex: str = ""

    @classmethod
    def from_header(cls, name: str, birth_date: str, sex: str) -> Self:
        return cls(frozenset(map(name_key, re.split(r"[\^\s,=]", name))) - {""}, birth_date, sex)


@dataclass(slots=True, kw_only=True)
class Record:
    """A study as its source states it, unchecked. The fields are `Study`'s; the builder fills those left at None."""

    id: str
    origin: str  # The file and row, for messages.
    split: str | None  # None has the builder split by patient.
    images: tuple[StudyImage, ...]
    report: str  # If empty, the study can still be a prior, with the impression or findings in `sections`.
    patient_id: str | None = None
    study_id: str | None = None  # Shared by the samples of one study when the unit is the image.
    sections: Mapping[str, str] = field(default_factory=dict)
    time: str | None = None  # ISO 8601 without a zone, as precise as the source: 2020, 2020-03-04T05:06:07.5.
    order: float | None = None
    prior_id: str | None = None
    prior_only: bool = False
    labels: Labels | None = None
    progressions: tuple[Progression, ...] | None = None  # Empty means that there are none, None that they are unknown.
    finding_progressions: Mapping[str, Progression] = field(default_factory=dict)
    finding_labels: Mapping[str, int] = field(default_factory=dict)  # What the source states, of `Source.findings`.
    boxes: tuple[Box, ...] = ()
    extra: Mapping[str, str] = field(default_factory=dict)
    fault: str | None = None  # Why the reader rules it out as a target. With a report, it can still be a prior.
    has_history: bool = True  # False if its patient or date is in doubt: it then has no prior and is none.
    person: Person = Person()

    @property
    def patient(self) -> str:
        return self.patient_id or self.id


@dataclass(frozen=True, kw_only=True)
class Source:
    """A data set. The descriptive fields become the corpus's `Provenance`."""

    format: str
    path: Path
    image_folder: Path  # Named when no image is found.
    records: Iterable[Record | Exclusion]  # In the source's order; read once.
    lost_visits: Sequence[Record] = ()  # Behind its exclusions: the patient and time of studies that took place.
    sections: str = "findings"  # "none" for a source of labels alone.
    unit: str = "study"
    labels: str | None = None  # Who labelled the records, if they come with labels.
    findings: tuple[str, ...] = ()  # Those that it labels.
    priors: str = "none"  # "time" or "order" has the builder link them. Anything else names who set `prior_id`.
    completes_splits: bool = False  # If val or test is empty, training patients are drawn to fill it.
    notes: Mapping[str, int] = field(default_factory=dict)  # Counts of oddities that exclude nothing, by description.
    images_checked: bool = False  # The reader has left out what `check_image` refuses.
    users_own: bool = False  # No published data set, so nobody relies on its split staying as it is.
    # What messages call a study by. A hospital's ids and paths identify patients, and must stay out of logs.
    named_by: Literal["id", "nothing"] = "id"

    @property
    def has_reports(self) -> bool:
        return self.sections != "none"
