import warnings
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import config, dcmread, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import validate_value

from recap.core.images.loading import load_image
from recap.core.studies.observations import FINDINGS
from recap.inference.exports import export
from recap.inference.exports.codes import FINDING_CODES
from recap.inference.exports.identity import INSTANCE, PATIENT, STUDY, read_identity
from recap.inference.intake.request import Request, SourceImage
from tests.invented.drafts import MARKUP, bare_draft, draft, dsrdump, header, image, request


@pytest.fixture
def written(tmp_path):
    """The SR as pydicom reads it, as DCMTK prints it, and its companions."""

    def write(draft, request, model_name="phantom"):
        with warnings.catch_warnings(action="error", category=UserWarning):  # A warning could quote a name.
            files = export("sr", draft, request, model_name=model_name)
        assert next(iter(files)) == ".dcm"
        (tmp_path / "sr.dcm").write_bytes(files[".dcm"])
        datasets = {suffix: dcmread(BytesIO(content)) for suffix, content in files.items()}
        return datasets.pop(".dcm"), dsrdump(tmp_path / "sr.dcm"), datasets

    return write


def referenced(evidence):
    return [
        (study.StudyInstanceUID, instance.ReferencedSOPInstanceUID)
        for study in evidence
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    ]


def test_an_sr_joins_the_study_of_its_image(written):
    report, dump, companions = written(draft(), request(image(header(2)), image(header(1))))
    assert (report.VerificationFlag, report.CompletionFlag) == ("UNVERIFIED", "PARTIAL")
    assert (report.PatientName, report.PatientID, report.AccessionNumber) == ("PHANTOM^ALPHA", "P1", "A2")
    assert (report.StudyInstanceUID, report.StudyDate) == ("2.25.2", "20200302")
    assert referenced(report.CurrentRequestedProcedureEvidenceSequence) == [("2.25.2", "2.25.2.1.1")]
    assert referenced(report.PertinentOtherEvidenceSequence) == [("2.25.1", "2.25.1.1.1")]
    assert companions == {}
    for expected in (
        '(121071,DCM,"Finding")="Small effusion, larger."',
        '(60046008,SCT,"Pleural effusion")=(52101004,SCT,"Present")',
        '(36118008,SCT,"Pneumothorax")=(272519000,SCT,"Absent")',
        '(46621007,SCT,"Atelectasis")=(unmentioned,99RECAP,"Not mentioned")',
        '(122157,DCM,"Probability")="0.875"',
        '(stable,99RECAP,"Stable")',
        "For research only",
        "The image may be blank.",
    ):
        assert expected in dump
    assert (dump.count('"Probability"'), dump.count("Set by the user")) == (14, 1)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_png_gets_a_secondary_capture(written, mode):
    source = image(mode=mode)
    report, _, companions = written(draft(), request(source))
    capture, prior = companions[".image.dcm"], companions[".prior-1.dcm"]
    assert capture.SOPClassUID == uid.SecondaryCaptureImageStorage
    assert np.array_equal(capture.pixel_array, source.pixels)
    current = [(report.StudyInstanceUID, capture.SOPInstanceUID)]
    assert referenced(report.CurrentRequestedProcedureEvidenceSequence) == current
    assert referenced(report.PertinentOtherEvidenceSequence) == [(prior.StudyInstanceUID, prior.SOPInstanceUID)]
    assert capture.StudyInstanceUID == report.StudyInstanceUID != prior.StudyInstanceUID
    assert all(dataset[keyword].is_empty for dataset in (report, capture) for keyword in PATIENT)


def test_an_unread_prior_is_not_referred_to(written):
    report, dump, companions = written(bare_draft(report=""), request(image(header())))
    assert "PertinentOtherEvidenceSequence" not in report and not companions
    assert "Model observations" not in dump


@pytest.mark.parametrize(
    ("keyword", "found", "kept"),
    [
        ("PatientName", "PHANTOM^ALPHA=模型^甲=もけい^こう", "PHANTOM^ALPHA=模型^甲=もけい^こう"),
        ("PatientName", "PHANTOM", "PHANTOM"),
        ("PatientName", "A^B^C^D^E^F", ""),
        ("PatientID", "<b>1</b>\x00\n", "<b>1</b>"),
        ("PatientID", "1\\2", ""),
        ("PatientSex", "male", "M"),
        ("PatientSex", "U", ""),
        ("PatientBirthDate", "1950.01.02", "19500102"),
        ("PatientBirthDate", "00000000", ""),
        ("StudyDate", "20200231", ""),
        ("StudyTime", "09:30:05", "093005"),
        ("StudyTime", "2500", ""),
        ("AccessionNumber", "A" * 17, ""),
    ],
)
def test_a_messy_attribute_is_mended_or_left_empty(written, keyword, found, kept):
    report, dump, _ = written(
        bare_draft(), request(image(header(SpecificCharacterSet="ISO_IR 192", **{keyword: found})))
    )
    assert str(report.get(keyword)) == kept
    assert (f"where they are invalid: {keyword}." in dump) == (not kept)


@pytest.mark.parametrize(
    "changes",
    [{"SOPInstanceUID": "1.02.3"}, {"SeriesInstanceUID": None}, {"SOPClassUID": "1.2.3"}, {"StudyInstanceUID": "x"}],
)
def test_an_image_without_valid_uids_is_captured_for_its_patient(written, changes):
    report, _, companions = written(bare_draft(), request(image(header(**changes))))
    capture = companions[".image.dcm"]
    assert capture.PatientID == report.PatientID == "P1"
    assert capture.StudyInstanceUID == report.StudyInstanceUID
    assert (report.StudyInstanceUID == "2.25.1") == ("StudyInstanceUID" not in changes)


def test_text_stays_text(written):
    report, _, _ = written(bare_draft(report=f"{MARKUP}\\\x00\nEnd"), request(), model_name="模型")
    texts = [element.value for element in report.iterall() if element.keyword == "TextValue"]
    assert f"{MARKUP}\\ \r\nEnd" in texts and "模型" in texts


@settings(max_examples=40)
@given(st.text(max_size=70) | st.text("0123456789.:-^=\\ ", max_size=20))
def test_any_header_gives_valid_values(text):
    dataset = header(**dict.fromkeys(PATIENT | STUDY | INSTANCE, text))
    for keyword, value in read_identity(dataset).values.items():
        validate_value(dataset[keyword].VR, value, config.RAISE)


def test_codes_are_distinct_and_agree_with_the_dicom_standard():
    assert tuple(FINDING_CODES) == FINDINGS and len(set(FINDING_CODES.values())) == 14
    assert FINDING_CODES["Edema"] == codes.SCT.PulmonaryEdema
    assert FINDING_CODES["Pneumothorax"] == codes.SCT.Pneumothorax
    assert FINDING_CODES["Pleural Effusion"] == codes.SCT.PleuralEffusion


def test_real_headers(written, shared):
    paths = sorted((shared / "data" / "dicom").glob("*.dcm"))
    assert len(paths) == 2
    for path in paths:
        source = dcmread(path, stop_before_pixels=True)
        report, _, companions = written(bare_draft(), Request(image=SourceImage(path, load_image(path), source)))
        expected = [(source.StudyInstanceUID, source.SOPInstanceUID)]
        assert referenced(report.CurrentRequestedProcedureEvidenceSequence) == expected
        assert report.PatientName == source.PatientName and not companions
