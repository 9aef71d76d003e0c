import pydicom
import pytest

from recap.core.errors import RecapError
from recap.dicom.reports import read_report_text
from tests.invented.dicom import code, container, text_item, write_report

FINDING = code("121071", "Finding")


def test_findings_and_impression_are_read_without_history_or_observer(tmp_path):
    content = [
        text_item(code("121009", "Organization"), "Phantom Clinic", "HAS OBS CONTEXT"),
        container(code("11329-0", "Anamnese", "LN"), text_item(FINDING, "Rule out pneumonia.")),
        container(code("19005-8", "Beurteilung", "LN"), text_item(FINDING, "Effusion.")),
        container(code("59776-5", "Befund", "LN"), text_item(FINDING, "Größe normal."), text_item(FINDING, "Fluid.")),
    ]
    assert read_report_text(write_report(tmp_path / "SR", content)) == "Größe normal.\nFluid.\nEffusion."


def test_text_under_a_sites_own_code_stands_in_for_findings(tmp_path):
    content = [
        text_item(code("R1", "Report text", "99SITE"), "No edema."),
        text_item(code("121060", "History"), "Cough."),
    ]
    assert read_report_text(write_report(tmp_path / "SR", content)) == "No edema."


@pytest.mark.parametrize("undefined_length", [False, True])
def test_a_report_that_is_cut_short_is_never_read_in_part(tmp_path, undefined_length):
    path = write_report(tmp_path / "SR", [text_item(FINDING, "Edema."), text_item(FINDING, "No pneumothorax.")])
    dataset = pydicom.dcmread(path)
    dataset["ContentSequence"].is_undefined_length = undefined_length
    dataset.save_as(path)
    content = path.read_bytes()
    for length in range(content.index(b"Edema"), len(content), 3):
        path.write_bytes(content[:length])
        with pytest.raises(RecapError, match="SR is a"):
            read_report_text(path)
