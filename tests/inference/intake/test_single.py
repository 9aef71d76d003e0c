import numpy as np
import pytest
from PIL import Image

from recap.core.errors import RecapError
from recap.inference.intake.single import read_request
from tests.invented.dicom import BETA, visit, write_image, write_report

NOW, THEN = visit(2, "20240301"), visit(1, "20240131")


@pytest.fixture
def current(tmp_path):
    return write_image(tmp_path / "current", **NOW)


def test_the_header_picks_the_frontal_and_dates_the_prior(tmp_path, current):
    lateral = write_image(tmp_path / "side", **NOW, ViewPosition="LL")
    prior, report = write_image(tmp_path / "prior", **THEN), write_report(tmp_path / "SR", "Edema.", **THEN)
    request = read_request([lateral, current], prior_images=[prior], prior_report=report)
    assert (request.image.path, request.lateral.path, request.warnings) == (current, lateral, ())
    assert [(each.image.path, each.report, each.days_before) for each in request.priors] == [(prior, "Edema.", 30)]
    assert request.image.dataset.PatientID == "A1" and "PixelData" not in request.image.dataset


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (THEN | BETA, "another patient"),
        (THEN | {"PatientID": "", "PatientName": "PHANTOM^BETA"}, "another patient"),
        (visit(3, "20240302"), "later than"),
    ],
)
def test_a_wrong_prior_is_refused_without_naming_anyone(tmp_path, current, attributes, message):
    image, report = write_image(tmp_path / "prior", **attributes), write_report(tmp_path / "SR", "Edema.", **attributes)
    for prior in ({"prior_images": [image]}, {"prior_report": report}):
        with pytest.raises(RecapError, match=message) as refusal:
            read_request([current], **prior)
        assert "PHANTOM" not in str(refusal.value)


def test_files_in_the_wrong_role_are_refused(tmp_path, current):
    own = write_report(tmp_path / "SR", "Edema.", **NOW)
    (tmp_path / "r.rtf").write_text("{\\rtf1 Edema.}")
    (tmp_path / "empty.txt").touch()
    for images, report, message in [
        ([write_image(tmp_path / "knee", BodyPartExamined="KNEE")], None, r"another body part \(KNEE\)"),
        ([own], None, "Give it as the prior report"),
        ([current, write_image(tmp_path / "prior", **THEN)], None, "different studies"),
        ([current], own, "own report"),
        ([current], current, "not a report"),
        ([current], tmp_path / "r.rtf", "plain text"),
        ([current], tmp_path / "empty.txt", "is empty"),
    ]:
        with pytest.raises(RecapError, match=message):
            read_request(images, prior_report=report)


def test_a_lateral_blank_or_coloured_picture_is_refused_in_either_role(tmp_path, current):
    plate = np.zeros((200, 200), np.uint8)
    plate[:12, :12] = 255
    Image.merge("RGB", [Image.linear_gradient("L"), *[Image.new("L", (256, 256))] * 2]).save(tmp_path / "red.png")
    Image.linear_gradient("L").save(tmp_path / "s0_LAT.png")
    for path, cause in [
        (write_image(tmp_path / "side", ViewPosition="RL"), "lateral view by its header"),
        (tmp_path / "s0_LAT.png", "lateral view by its name"),
        (write_image(tmp_path / "plate", plate), "is blank"),
        (tmp_path / "red.png", "in colour"),
    ]:
        for images, priors in (([path], []), ([current], [path])):
            with pytest.raises(RecapError, match=cause):
                read_request(images, prior_images=priors)
    request = read_request([current, write_image(tmp_path / "empty", plate, **NOW, ViewPosition="LL")])
    assert request.lateral is None and "lateral image is blank" in request.warnings[0]


def test_the_current_picture_is_no_prior_in_any_format(tmp_path):
    Image.radial_gradient("L").save(tmp_path / "now.png")
    Image.radial_gradient("L").resize((200, 200)).save(tmp_path / "then.jpg")
    for prior in ("now.png", "then.jpg"):
        with pytest.raises(RecapError, match="same picture"):
            read_request([tmp_path / "now.png"], prior_images=[tmp_path / prior])


@pytest.fixture
def identified(tmp_path):
    person = {"PatientName": "QUILL^MARTA^J", "PatientID": "004711", "PatientBirthDate": "19500102", "PatientSex": "F"}
    return write_image(tmp_path / "marta", **visit(2, "20240320", patient=person), AccessionNumber="X20")


@pytest.mark.parametrize(
    ("heading", "message"),
    [
        ("Patient: Oskar Brandt\nDate: 2025-01-01", "another patient"),
        ("PATIENT NAME: QUILL, OSKAR   AGE: 70", "another patient"),
        ("Name: Marta Quill MRN: 4712", "another patient"),
        ("Pt: Marta Quill | DOB 3 Feb 1950", "another patient"),
        ("Sex: Male", "another patient"),
        ("Patient: Marta Quill\nExam date: March 21, 2024", "later than"),
        ("Date of service: 04/05/2024 09:30", "later than"),
        ("Accession #: x20", "own report"),
    ],
)
def test_a_report_whose_heading_contradicts_the_study_is_refused(identified, heading, message):
    with pytest.raises(RecapError, match=message) as refusal:
        read_request([identified], prior_text=f"{heading}\nFINDINGS: No edema.")
    assert "brandt" not in str(refusal.value).lower()


@pytest.mark.parametrize(
    ("heading", "kept"),
    [
        ("Patient: Mrs M. Quill   MRN: 4711   DOB: 01/02/50   Sex: F\nDate: 19 March 2024", True),
        ("Name: QUILL, Marta Johanna\nReferring physician name: Oskar Brandt\nPrinted: 2025-01-01", True),
        ("Patient: Outpatient\nExam name: Chest Two Views\nComparison date: 2020-01-01", True),
        ("Date: 03/04/2024", False),
        ("Date: 2024-03-20", False),
        ("CHEST X-RAY 2025-01-01", False),
    ],
)
def test_a_report_with_a_doubtful_date_is_left_out(identified, heading, kept):
    request = read_request([identified], prior_text=f"{heading}\nFINDINGS: No edema. Follow up by 2026-01-01.")
    assert (len(request.priors), len(request.warnings)) == (kept, not kept)


def test_a_report_of_something_else_is_left_out(tmp_path, current):
    image = write_image(tmp_path / "prior", **THEN)
    for attributes, cause, priors in [
        (THEN | {"StudyDescription": "CT THORAX"}, "another kind", 1),
        (THEN | {"Manufacturer": "recap"}, "unverified draft", 1),
        (visit(7, "20200101"), "different studies", 0),
    ]:
        report = write_report(tmp_path / "SR", "Edema.", **attributes)
        request = read_request([current], prior_images=[image], prior_report=report)
        assert [prior.report for prior in request.priors] == [None] * priors and cause in request.warnings[0]


def test_a_prior_that_headers_cannot_confirm_is_said_so(tmp_path, current):
    patient, order = read_request([current], prior_images=[write_image(tmp_path / "anonymous")]).warnings
    assert "same patient" in patient and "earlier study" in order


@pytest.mark.parametrize(("clock", "kept"), [("", False), ("0930", False), ("0800", True)])
def test_a_dated_prior_that_may_not_be_earlier_is_left_out(tmp_path, clock, kept):
    current, then = write_image(tmp_path / "current", **visit(2, "20240301", "0930")), visit(1, "20240301", clock)
    image, report = write_image(tmp_path / "prior", **then), write_report(tmp_path / "SR", "Edema.", **then)
    for prior in ({"prior_images": [image], "prior_text": "Edema."}, {"prior_report": report}):
        request = read_request([current], **prior)
        assert len(request.priors) == kept
        assert ["may not be before" in warning for warning in request.warnings] == [True] * (not kept)


def test_a_full_report_is_read_by_its_findings_as_in_training(current):
    text = "PHANTOM^A\r\nINDICATION: Pneumonia?\r\nFindings: No edema.\r\nLUNGS: Clear.\r\nIMPRESSION: Normal."
    assert read_request([current], prior_text=text).priors[0].report == "No edema. LUNGS: Clear."
    assert read_request([current], prior_text="No edema.\nStable.").priors[0].report == "No edema. Stable."


def test_a_prior_report_is_scrubbed_with_the_names_in_the_images_header(tmp_path):
    image = write_image(tmp_path / "IM1", **visit(1, "20240101"))
    text = "Alpha Phantom, 1/2/2023.\nA 4.5 cm mass.\nSigned by Dr Mock"
    assert read_request([image], prior_text=text).priors[0].report == "A 4.5 cm mass."
