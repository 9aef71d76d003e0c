"""Patients and their visits, before anything is drawn or written to disk."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from PIL import Image

from recap.core.errors import RecapError
from recap.phantom.drawing import Acquisition, Anatomy, draw
from recap.phantom.findings import PlantedFinding, first_findings, next_findings
from recap.phantom.reports import Report, write_report
from recap.phantom.sampling import pick

# Scores carry it in their signature. Raise it whenever a seed gives other images or reports than before.
VERSION = 1
FORMAT = f"phantom-v{VERSION}"
MAX_PATIENTS = 100_000

_VISIT_COUNTS, _VISIT_COUNT_WEIGHTS = (1, 2, 3, 4), (0.28, 0.33, 0.22, 0.17)
_EARLIEST = datetime(2020, 1, 1)
# Of every 25 patients, 2 are for validation and 3 for testing. The first three cover all splits.
_HELD_OUT = {1: "val", 2: "test", 10: "test", 14: "val", 19: "test"}
_SPLIT_CYCLE = 25


@dataclass(frozen=True, slots=True, kw_only=True)
class Visit:
    """One synthetic study: its ground truth, its report and all that is needed to draw its image."""

    id: str
    patient_id: str
    split: str
    time: datetime
    prior_id: str | None
    anatomy: Anatomy
    acquisition: Acquisition
    noise_seed: int
    findings: tuple[PlantedFinding, ...]
    report: Report

    def draw(self) -> Image.Image:
        return draw(self.anatomy, self.acquisition, self.findings, noise_seed=self.noise_seed)


def patient_visits(index: int, *, seed: int) -> list[Visit]:
    """One patient's visits, in order. They do not depend on the size of the cohort."""
    # Separate streams, so that other wording leaves the disease and the images as they are.
    course, imaging, wording = np.random.default_rng([seed, index]).spawn(3)
    patient_id = f"p{index:05d}"
    anatomy = Anatomy.sample(imaging)
    day = _EARLIEST + timedelta(days=int(course.integers(1000)))
    visits: list[Visit] = []
    for number in range(1, pick(course, _VISIT_COUNTS, _VISIT_COUNT_WEIGHTS) + 1):
        prior = visits[-1] if visits else None
        findings = next_findings(prior.findings, course) if prior else first_findings(course)
        day += timedelta(days=int(course.integers(2, 120)))
        visits.append(
            Visit(
                id=f"{patient_id}-{number}",
                patient_id=patient_id,
                split=_HELD_OUT.get(index % _SPLIT_CYCLE, "train"),
                time=day + timedelta(minutes=int(course.integers(7 * 60, 20 * 60))),
                prior_id=prior.id if prior else None,
                anatomy=anatomy,
                acquisition=Acquisition.sample(imaging),
                noise_seed=int(imaging.integers(2**63)),
                findings=findings,
                report=write_report(findings, anatomy, follow_up=prior is not None, rng=wording),
            )
        )
    return visits


def cohort_visits(*, patients: int, seed: int) -> list[Visit]:
    if not 3 <= patients <= MAX_PATIENTS:
        raise RecapError(f"A phantom cohort cannot have {patients:,} patients. Ask for 3 to {MAX_PATIENTS:,}.")
    if seed < 0:
        raise RecapError(f"A phantom cohort cannot have the seed {seed}. Give 0 or more.")
    return [visit for index in range(patients) for visit in patient_visits(index, seed=seed)]
