"""However a folder's files are named, ordered, duplicated or damaged, a draft has one patient and an earlier prior."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from random import Random

import numpy as np
import pytest

from recap.core.errors import RecapError
from recap.inference.intake.from_folder import read_found
from recap.inference.intake.study_index import index_studies
from tests.invented.dicom import BETA, visit, write_image, write_report

PEOPLE = [
    {"PatientName": "PHANTOM^ALPHA", "PatientSex": "F", "PatientBirthDate": "19500102"},
    {"PatientName": "DUMMY^BETA", "PatientSex": "M", "PatientBirthDate": "19710304"},
    {"PatientName": "MOCK^GAMMA", "PatientSex": "F", "PatientBirthDate": "19880506"},
]
DAYS = ["20150601", "20230601", "20240301", "20240302"]
DAMAGES = [
    lambda content, _: b"",
    lambda content, _: bytes(len(content)),
    lambda content, rng: content[: rng.randrange(len(content))],
    lambda content, rng: content[: rng.randrange(300, 600)],
]


@dataclass(frozen=True)
class Origin:
    person: int
    day: str
    frontal: bool


def scatter(folder, rng):
    """Writes an export as careless anonymisers and broken transfers leave it. Returns each file's origin."""
    constants = {"PatientID": "7", "StudyInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.4"}
    constants["PatientBirthDate"] = "19600101"
    constants = {keyword: value for keyword, value in constants.items() if rng.random() < 0.25}
    origins, scratch = {}, folder.with_suffix(".dcm")
    for person in range(rng.choice([1, 1, 2, 3])):
        for day in rng.sample(DAYS, rng.randint(1, 3)):
            study = {"PatientID": "1" * (person + 1), "StudyInstanceUID": f"1.2.{person}.{day}", "StudyDate": day}
            study |= PEOPLE[person] | {"IssuerOfPatientID": rng.choice(["", "GENERAL"])}
            for number, part in enumerate(["PA", *(part for part in ("LL", "SR") if rng.random() < 0.5)]):
                attributes = study | {"SOPInstanceUID": f"1.3.{person}.{day}.{number}"} | constants
                if part == "SR":
                    write_report(scratch, "Small effusion.", **attributes)
                else:
                    pixels = np.random.default_rng(rng.getrandbits(32)).integers(0, 256, (32, 32), dtype=np.uint8)
                    intent = "FOR PROCESSING" if rng.random() < 0.1 else None
                    write_image(scratch, pixels, **attributes, ViewPosition=part, PresentationIntentType=intent)
                for _ in range(rng.choice([1, 1, 2])):
                    content = scratch.read_bytes()
                    name = f"{rng.getrandbits(32)}{rng.choice(['', '.dcm', '.png', '_lateral', '.bak'])}"
                    path = folder / rng.choice(["", "a", "b/c"]) / name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(rng.choice(DAMAGES)(content, rng) if rng.random() < 0.12 else content)
                    origins[path] = Origin(person, day, part == "PA")
    return origins


def requests_of(index):
    for study in index.studies:
        with suppress(RecapError):
            yield read_found(index, study, priors=2)


def test_no_draft_mixes_patients_takes_a_later_prior_or_skips_one(tmp_path):
    seen = Counter()
    for seed in range(40):
        rng = Random(seed)
        origins = scatter(folder := tmp_path / str(seed), rng)
        index = index_studies(rng.choice([[folder], rng.sample(list(origins), len(origins))]))
        for request in requests_of(index):
            own = origins[request.image.path]
            assert own.frontal, seed
            assert request.lateral is None or origins[request.lateral.path] == Origin(own.person, own.day, False), seed
            earlier = sorted(
                {each.day for each in origins.values() if each.person == own.person and each.day < own.day}
            )
            for prior in request.priors:
                files = [origins[path] for path in (prior.image and prior.image.path, prior.report_path) if path]
                assert {(each.person, each.day in earlier) for each in files} == {(own.person, True)}, seed
                assert len({each.day for each in files}) == 1, seed
                if len({each.person for each in origins.values()}) == 1:
                    assert files[0].day == earlier.pop(), seed
            seen["follow-ups" if request.priors else "first visits"] += 1
    assert min(seen["follow-ups"], seen["first visits"]) > 15


def test_a_discs_viewer_and_notes_cast_no_doubt_on_its_study(tmp_path):
    write_image(tmp_path / "DICOM" / "IM1", **visit(1, "20240101"))
    for name, content in {"viewer.chm": b"ITSF\3\0\0\0", "README": b"Open the viewer.", "notes.txt": b""}.items():
        (tmp_path / name).write_bytes(content)
    index = index_studies([tmp_path])
    assert len(index.faults) == 3 and index.fault_after(index.awaiting_report()) is None


def test_a_lateral_that_was_ordered_apart_joins_its_frontal(tmp_path):
    prior = write_image(tmp_path / "prior", **visit(1, "20230101"))
    write_image(tmp_path / "frontal", **visit(2, "20240101", "0930"))
    lateral = write_image(tmp_path / "side", **visit(3, "20240101", "0930"), ViewPosition="LL")
    _, request = requests_of(index_studies([tmp_path]))
    assert (request.lateral.path, request.priors[0].image.path, request.warnings) == (lateral, prior, ())


@pytest.mark.parametrize(
    ("name", "keeps_prior"),
    [
        *((name, False) for name in ("IM3", "2023.dcm", "IM3.dcm.part", "lost/IM3")),
        *((name, True) for name in ("Thumbs.db", "export.lock", "_SUCCESS", "DICOMDIR", "._IM1.dcm", "logo.png")),
        ("beta/IM3", True),
    ],
)
def test_an_empty_file_among_several_patients_may_be_anyones_prior(tmp_path, name, keeps_prior):
    write_image(tmp_path / "IM1", **visit(1, "20150101"))
    current = write_image(tmp_path / "IM2", **visit(2, "20240101"))
    write_image(tmp_path / "beta" / "IM1", **visit(3, "20240101", patient=BETA))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    request = next(each for each in requests_of(index_studies([tmp_path])) if each.image.path == current)
    assert len(request.priors) == keeps_prior
    assert ["Repair or remove" in warning for warning in request.warnings] == [True] * (not keeps_prior)
