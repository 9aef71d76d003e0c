from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from recap.core.errors import RecapError
from recap.intake.drafting import as_read_by
from recap.intake.request import Request, SourcePrior
from recap.intake.single import read_request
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
    assert request.image.header.PatientID == "A1" and "PixelData" not in request.image.header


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


def test_lateral_blank_and_coloured_images_and_an_uncheckable_prior_get_warnings(tmp_path, current):
    plate = np.zeros((200, 200), np.uint8)
    plate[:12, :12] = 255
    Image.merge("RGB", [Image.linear_gradient("L"), *[Image.new("L", (256, 256))] * 2]).save(tmp_path / "red.png")
    for path, word in [
        (write_image(tmp_path / "side", ViewPosition="RL"), "lateral"),
        (write_image(tmp_path / "plate", plate), "blank"),
        (tmp_path / "red.png", "colour"),
    ]:
        assert [word in warning for warning in read_request([path]).warnings] == [True]
    patient, order = read_request([current], prior_images=[write_image(tmp_path / "anonymous")]).warnings
    assert "same patient" in patient and "earlier study" in order


def test_a_full_report_is_read_from_its_findings_on(current):
    text = "PHANTOM^A\r\nINDICATION: Pneumonia?\r\nFindings: No edema.\r\nLUNGS: Clear.\r\nIMPRESSION: Normal."
    assert read_request([current], prior_text=text).priors[0].report == "No edema. LUNGS: Clear. Normal."
    assert read_request([current], prior_text="No edema.\nStable.").priors[0].report == "No edema.\nStable."


@pytest.mark.parametrize(("partial", "found", "kept"), [(False, True, 1), (True, True, 3), (False, False, 3)])
def test_half_a_found_prior_ends_the_history_unless_the_model_takes_it(partial, found, kept):
    whole, half = SourcePrior(image="image", report="Edema.", found=found), SourcePrior(image="image", found=found)
    pipeline = SimpleNamespace(capabilities=SimpleNamespace(views=2, priors=3, partial_history=partial))
    read = as_read_by(pipeline, Request(image="image", lateral="side", priors=(whole, half, whole, whole)))
    assert (len(read.priors), len(read.warnings), read.lateral) == (kept, kept == 1, "side")
    assert as_read_by(pipeline, read) == read


def test_a_prior_report_is_scrubbed_with_the_names_in_the_images_header(tmp_path):
    image = write_image(tmp_path / "IM1", **visit(1, "20240101"))
    text = "Alpha Phantom, 1/2/2023.\nA 4.5 cm mass.\nSigned by Dr Mock"
    assert read_request([image], prior_text=text).priors[0].report == "A 4.5 cm mass."
