import pickle
from contextlib import suppress
from pathlib import Path

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from recap.core.errors import RecapError
from recap.core.studies.study import View
from recap.dicom.files import files_under
from recap.dicom.header import read_header
from recap.dicom.kinds import Kind
from recap.dicom.patients import is_placeholder
from recap.dicom.times import parse_day
from tests.invented.dicom import ALPHA, code, visit, write_image

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "OT"}


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"Modality": None, "ViewPosition": None}, Kind.RADIOGRAPH),
        (CAPTURE | {"ConversionType": "DF"}, Kind.RADIOGRAPH),
        ({"BodyPartExamined": "CHESTABDOMEN"}, Kind.RADIOGRAPH),
        ({"BodyPartExamined": "KLATKA"}, Kind.RADIOGRAPH),
        ({"BodyPartExamined": "CHEST", "StudyDescription": "Before hip surgery"}, Kind.RADIOGRAPH),
        ({"SeriesDescription": "Low dose chest"}, Kind.RADIOGRAPH),
        ({"BodyPartExamined": "ABDOMEN", "StudyDescription": "Chest and abdomen"}, Kind.OTHER_BODY_PART),
        ({"StudyDescription": "XR knees, standing"}, Kind.OTHER_BODY_PART),
        ({"AnatomicRegionSequence": code("122495006", "Thoracic spine", "SCT")}, Kind.OTHER_BODY_PART),
        (CAPTURE | {"Modality": "CT", "BodyPartExamined": "CHEST"}, Kind.OTHER_MODALITY),
        ({"SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation}, Kind.OTHER_MODALITY),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, Kind.FOR_PROCESSING),
        ({"PresentationIntentType": "FOR PROCESSING"}, Kind.FOR_PROCESSING),
        (CAPTURE | {"ConversionType": "SD"}, Kind.DOCUMENT),
        (CAPTURE | {"SeriesDescription": "Request form"}, Kind.DOCUMENT),
        (CAPTURE | {"SeriesDescription": "Dose Report"}, Kind.DOSE_REPORT),
        ({"SOPClassUID": uid.XRayRadiationDoseSRStorage}, Kind.DOSE_REPORT),
        ({"SOPClassUID": uid.GrayscaleSoftcopyPresentationStateStorage}, Kind.PRESENTATION_STATE),
    ],
)
def test_only_what_a_header_states_counts_against_an_image(tmp_path, attributes, kind):
    assert read_header(write_image(tmp_path / "IM1", **attributes)).kind is kind


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("CT_small.dcm", Kind.OTHER_MODALITY),
        ("MR_small_bigendian.dcm", Kind.OTHER_MODALITY),
        ("rtstruct.dcm", Kind.OTHER_MODALITY),
        ("JPEG2000.dcm", Kind.OTHER_MODALITY),
        ("test-SR.dcm", Kind.REPORT),
        ("priv_SQ.dcm", Kind.OTHER_MODALITY),
        ("dicomdirtests/DICOMDIR", Kind.DICOMDIR),
        ("dicomdirtests/77654033/CR1/6154", Kind.OTHER_BODY_PART),
    ],
)
def test_pydicoms_samples(name, kind):
    assert read_header(SAMPLES / name).kind is kind


@pytest.mark.parametrize(
    ("attributes", "view"),
    [
        ({"ViewPosition": "LL", "SeriesDescription": "PA"}, View.LATERAL),
        ({"ViewCodeSequence": code("272479007", "postero-anterior", "SCT")}, View.PA),
        ({"SeriesDescription": "Chest lat."}, View.LATERAL),
        ({"SeriesDescription": "Chest PA and lateral"}, View.UNKNOWN),
        ({"SeriesDescription": "Lateral decubitus"}, View.UNKNOWN),
        ({"PatientOrientation": ["A", "F"]}, View.LATERAL),
    ],
)
def test_views(tmp_path, attributes, view):
    assert read_header(write_image(tmp_path / "IM1", **{"ViewPosition": None} | attributes)).view is view


@pytest.mark.parametrize(
    ("date", "time", "moment"),
    [
        ("20240229", "0830", "2024-02-29T08:30:00"),
        ("2024.02.29", "08:30:15.25", "2024-02-29T08:30:15"),
        ("20240229", "000000", "2024-02-29"),
        ("20240229", "2561", "2024-02-29"),
        ("20230229", "0830", ""),
        ("19000101", "0830", ""),
    ],
)
def test_times(tmp_path, date, time, moment):
    assert read_header(write_image(tmp_path / "IM1", **visit(1, date, time))).time == moment


@given(st.text(max_size=10) | st.integers(0, 10**8 - 1).map("{:08}".format))
def test_a_day_is_blank_or_keeps_its_digits(value):
    assert parse_day(value).replace("-", "") in ("", "".join(filter(str.isdigit, value)))


def test_placeholders_are_told_from_pseudonyms():
    assert all(map(is_placeholder, ["", " ", "ANON", "Anonymous^Patient", "0000", "N/A", "XXXX", "PatientID"]))
    assert not any(map(is_placeholder, ["ANON0042", "1", "Covid0000", "00120", "患者"]))


def test_a_header_pickles_and_does_not_print_the_name(tmp_path):
    header = read_header(write_image(tmp_path / "IM1", **ALPHA, AccessionNumber="0042"))
    assert pickle.loads(pickle.dumps(header)) == header
    assert (header.patient.name, header.accession) == ("PHANTOM^ALPHA", "0042") and "ALPHA" not in repr(header)


def test_a_file_cut_anywhere_gives_a_header_or_a_message(tmp_path, recwarn):
    content = write_image(tmp_path / "IM1", **visit(1, "20240101")).read_bytes()
    for length in range(0, content.index(b"\x28\x00\x10\x00"), 7):
        (tmp_path / "cut").write_bytes(content[:length])
        with suppress(RecapError):
            assert read_header(tmp_path / "cut").kind is not Kind.RADIOGRAPH
    assert not recwarn


def test_a_folder_is_walked_once_without_litter(tmp_path):
    for name in ("b/2", "b/._2", "a/1", ".DS_Store"):
        write_image(tmp_path / name)
    (tmp_path / "b" / "loop").symlink_to(tmp_path)
    assert list(files_under(tmp_path)) == [tmp_path / "a/1", tmp_path / "b/2"]
