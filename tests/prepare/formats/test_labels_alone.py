import shutil

import pytest
from PIL import Image

from recap.core.studies.observations import FINDINGS
from recap.core.studies.study import Box
from recap.prepare.builder import prepare_corpus
from recap.prepare.options import ReaderOptions
from tests.invented.tables import write_rows


def draw(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), shade).save(path)


@pytest.fixture
def nih(tmp_path):
    """Ten patients, whose files are numbered against the order of their visits."""
    lines = ["Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,View Position,OriginalImage[Width,Height],"]
    for patient in range(10):
        for number, labels in enumerate(("Mass|Pleural_Thickening", "Effusion|Mass")):
            name = f"{patient:08}_{number:03}.png"
            draw(tmp_path / f"images_00{number + 1}" / "images" / name, 2 * patient + number)
            lines.append(f"{name},{labels},{1 - number},{patient},058Y,AP,2500,2048,")
    (tmp_path / "Data_Entry_2017_v2020.csv").write_text("\n".join([*lines, "x.png,Sprain,0,11,5,PA,1,1,"]))
    boxes = ["00000001_000.png,Mass,256,512,128,600", "00000001_001.png,Mass,1,1,0,"]
    (tmp_path / "BBox_List_2017.csv").write_text("\n".join(["Image Index,Finding Label,Bbox [x,y,w,h],,,", *boxes]))
    return tmp_path


def test_nih_keeps_labels_boxes_and_follow_ups(nih):
    corpus = prepare_corpus("nih", nih, ReaderOptions())
    study = corpus.by_id["00000001_000"]
    assert [len(corpus.split(split)) for split in ("train", "val", "test")] == [14, 2, 4]
    assert (study.prior_id, study.boxes) == ("00000001_001", (Box("Mass", 0.25, 0.5, 0.375, 1),))
    changes = {"Mass": "No status change", "Pleural Effusion": "Better", "Pleural Thickening": "Worse"}
    assert study.finding_progressions == changes
    labels = dict(zip(FINDINGS, study.labels, strict=True))
    assert (labels["Pleural Effusion"], labels["Fracture"], study.finding_labels["Hernia"]) == (0, None, 0)
    assert "Fracture" not in study.finding_labels and study.extra == {"Patient Age": "058Y"}
    assert [fault.reason for fault in corpus.exclusions] == ["bad box (study kept without it)", "bad row"]


def test_nihs_test_list_is_the_test_split_and_a_copy_is_no_prior(nih):
    (nih / "test_list.txt").write_text("00000003_000.png\r\n00000003_001.png\r\n")
    shutil.copy(nih / "images_001/images/00000003_000.png", nih / "images_002/images/00000003_001.png")
    corpus = prepare_corpus("nih", nih, ReaderOptions())
    assert [(study.patient_id, study.prior_id) for study in corpus.split("test")] == [("3", None)] * 2
    assert corpus.split("val")


def test_chexperts_validation_patients_are_held_out(tmp_path):
    for split, patients in (("train", range(4)), ("valid", [9])):
        rows = []
        for patient in patients:
            for study, view in ((10, "Lateral"), (10, "Frontal"), (2, "Frontal")):
                name = f"{split}/patient{patient:05}/study{study}/view_{view.lower()}.jpg"
                draw(tmp_path / name, 20 * patient + 5 * (len(rows) % 3))
                labels = dict.fromkeys(FINDINGS, "") | {"Edema": "1.0" if study == 10 else "0.0"}
                rows.append({"Path": f"CheXpert-v1.0-small/{name}", "Sex": "Male", "Frontal/Lateral": view, **labels})
        write_rows(tmp_path / f"{split}.csv", rows)
    corpus = prepare_corpus("chexpert", tmp_path, ReaderOptions())
    later, earlier = corpus.split("test")
    assert (later.id, later.prior_id, later.finding_progressions) == (
        "patient00009_study10",
        earlier.id,
        {"Edema": "Worse"},
    )
    assert later.image.endswith("frontal.jpg") and earlier.finding_labels == {"Edema": 0}
    assert (len(corpus.split("train")), len(corpus.split("val"))) == (6, 2)
