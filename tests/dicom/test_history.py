from dataclasses import replace

import pytest

from recap.core.studies.study import View
from recap.dicom.header import Header
from recap.dicom.history import find_histories
from recap.dicom.kinds import Kind
from recap.dicom.patients import Patient
from recap.dicom.studies import group_studies, without_copies


def image(name, time, patient="A1", **fields):
    patient = Patient(id=patient) if isinstance(patient, str) else patient
    known = {"path": name, "is_dicom": True, "study_uid": name, "instance_uid": name}
    return Header(**known | fields, time=time, patient=patient)


def report(name, time, **fields):
    return image(name, time, kind=Kind.REPORT, **fields)


def priors(*headers):
    histories = find_histories(group_studies(headers), depth=2)
    return {study.header.path: [prior.header.path for prior in history.priors] for study, history in histories.items()}


def test_priors_are_the_same_patients_earlier_studies_the_latest_first():
    assert priors(
        image("evening", "2024-03-01T19:00:00"),
        image("old", "2023-01-05"),
        image("other", "2024-02-01", "B2"),
        image("morning", "2024-03-01T07:00:00"),
        image("timeless", "2024-03-01"),
        image("undated", ""),
    ) == {"evening": ["morning", "old"], "morning": ["old"], "timeless": ["old"], "old": [], "other": [], "undated": []}


@pytest.mark.parametrize(
    "headers",
    [
        [image("a", "2024-01-01", ""), image("b", "2024-02-01", "")],
        [image("a", "2024-01-01", "ANON"), image("b", "2024-02-01", "ANON")],
        [image("a", "2024-01-01", Patient(id="7", sex="F")), image("b", "2024-02-01", Patient(id="7", sex="M"))],
        [
            image("a", "2024-01-01", Patient(id="7", name="PHANTOM^A")),
            image("b", "2024-02-01", Patient(id="7", name="PHANTOM^B")),
        ],
        [image("a", "2024-01-01", age=30), image("b", "2024-02-01", age=71)],
        [image(f"s{day}", f"2024-01-{day:02}") for day in range(1, 23)],
        [image("a", "2024-01-01T08:00:00"), image("b", "2024-01-01T09:00:00"), image("c", "2024-01-01", "B2")],
        [image("a", "2024-01-01T08:00:00", deidentified=True), image("b", "2024-01-01T09:00:00")],
    ],
)
def test_anonymised_studies_are_not_linked_and_the_reason_is_given(headers):
    histories = list(find_histories(group_studies(headers), depth=1).values())
    assert not any(history.priors for history in histories)
    assert histories[0].ambiguity and histories[1].ambiguity


def test_a_changed_name_with_one_id_and_birthday_is_one_patient():
    before = Patient(id="7", name="PHANTOM^ALPHA", birth_date="1960-05-04")
    after = replace(before, name="DUMMY^ALPHA")
    assert priors(image("a", "2020-01-01", before, age=59), image("b", "2024-06-01", after, age=64))["b"] == ["a"]


def test_a_study_holds_each_image_once_the_original_frontal_first():
    views = [
        image("lateral", "2024-01-01", study_uid="1", view=View.LATERAL),
        image("soft", "2024-01-01", study_uid="1", view=View.PA, derived=True),
        image("frontal", "2024-01-01", study_uid="1", view=View.PA),
        image("copy", "2024-01-01", study_uid="1", view=View.PA, instance_uid="frontal"),
        image("same uids", "2024-01-01", "B2", study_uid="1", view=View.PA, instance_uid="frontal"),
    ]
    studies = group_studies(without_copies(views))
    assert [[each.path for each in study.images] for study in studies] == [
        ["frontal", "soft", "lateral"],
        ["same uids"],
    ]


def test_reports_join_their_studies_and_other_examinations_stay_out():
    studies = group_studies(
        [
            image("a", "2024-01-01", accession="007"),
            image("b", "2024-02-01"),
            image("knee", "2024-02-01", kind=Kind.OTHER_BODY_PART),
            report("preliminary", "2024-01-01", study_uid="a", written="2024-01-03"),
            report("final", "", accession="007", verified=True, written="2024-01-02"),
            report("by day", "2024-02-01"),
            report("of knee", "2024-02-01", study_uid="knee"),
            report("of ct", "2024-01-20", evidence="CT"),
            report("stranger's", "2024-01-01", patient="B2", study_uid="a"),
        ]
    )
    assert [[each.path for each in study.reports] for study in studies] == [
        ["final", "preliminary"],
        ["by day"],
        ["stranger's"],
    ]


@pytest.mark.parametrize("born", ["1971-03-04", "1950-01-02"])
def test_two_people_under_one_id_uid_and_date_stay_apart(born):
    one = Patient(id="7", name="PHANTOM^ALPHA", sex="F", birth_date="1950-01-02")
    other = Patient(id="7", name="DUMMY^BETA", sex="M", birth_date=born)
    views = [image(each.name, "2024-01-01", each, study_uid="1", instance_uid="1") for each in (one, other)]
    assert [study.images for study in group_studies(without_copies(views))] == [[view] for view in views]
    assert priors(image("a", "2020-01-01", one), image("b", "2024-01-01", other))["b"] == []


def test_a_blank_issuer_joins_the_only_one_and_casts_doubt_on_two():
    here, elsewhere = Patient(id="7", issuer="HERE"), Patient(id="7", issuer="ELSEWHERE")
    own = [image("a", "2023-01-01", "7"), image("b", "2024-01-01", here)]
    assert priors(*own)["b"] == ["a"]
    histories = find_histories(group_studies([*own, image("c", "2022-01-01", elsewhere)]), depth=1).values()
    assert all("Issuer" in history.ambiguity and not history.priors for history in histories)
