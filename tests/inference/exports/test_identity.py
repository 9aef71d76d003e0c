import pytest
from pydicom import Dataset, dcmread
from pydicom.filebase import DicomBytesIO

from recap.inference.exports.identity import read_identity


@pytest.mark.parametrize(
    ("declared", "name", "expected"),
    [
        ("ISO_IR 100", "Möck^A".encode("latin-1"), "Möck^A"),
        ("ISO_IR 192", "Möck^A".encode(), "Möck^A"),
        (None, "Möck^A".encode(), ""),
        (None, "Мок^A".encode("cp1251"), ""),
        (None, "山田".encode("iso2022_jp"), ""),
        ("ISO_IR 100", "Möck^A".encode(), ""),
        ("ISO_IR 192", "Möck^A".encode("latin-1"), ""),
    ],
)
def test_a_name_is_copied_only_in_its_declared_character_set(declared, name, expected):
    dataset, stream = Dataset(), DicomBytesIO()
    dataset.update({"SpecificCharacterSet": declared or "", "PatientName": "X" * 16})
    dataset.save_as(stream, implicit_vr=True)
    content = stream.getvalue().replace(b"X" * 16, name.ljust(16))
    identity = read_identity(dcmread(DicomBytesIO(content), force=True))
    assert (identity.values["PatientName"], identity.invalid) == (expected, () if expected else ("PatientName",))
