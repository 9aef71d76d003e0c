import csv

import pytest

from recap.core.studies.observations import FINDINGS, NEGATIVE, POSITIVE, UNCERTAIN
from recap.reports.labellers import load_labeller
from recap.reports.labellers.comparisons import read_progressions

LABELS = {1: POSITIVE, 0: NEGATIVE, -1: UNCERTAIN, None: None}
EFFUSION, DEVICES = "Pleural Effusion", "Support Devices"


def read(text, finding):
    change = read_progressions(text).by_finding.get(finding)
    return load_labeller().label([text])[0][FINDINGS.index(finding)], change.name.lower() if change else "none"


@pytest.mark.parametrize(
    ("text", "finding", "label", "change"),
    [
        ("The mass measures 21 mm (21 mm in March 2020).", "Lung Lesion", 1, "stable"),
        ("The effusion cleared after catheter drainage and has since reaccumulated.", EFFUSION, 1, "worse"),
        ("The opacity previously filled the lobe and now only affects its base.", "Lung Opacity", 1, "better"),
        ("Insertion of an intercostal drain is advised.", DEVICES, None, "none"),
        ("Consider chest tube placement for this pneumothorax.", "Pneumothorax", 1, "none"),
        ("The suspected nodule represents a nipple shadow.", "Lung Lesion", 0, "none"),
        ("Left effusion with increased cough.", EFFUSION, 1, "none"),
        ("Clearing of the edema remains only partial.", "Edema", 1, "better"),
        ("There has been no significant clearing of the edema.", "Edema", 1, "stable"),
        ("The consolidation has failed to resolve.", "Consolidation", 1, "stable"),
        ("The edema hasn't fully cleared.", "Edema", 1, "better"),
        ("The drain has not been removed.", DEVICES, 1, "stable"),
        ("The previously resolved pneumothorax has recurred.", "Pneumothorax", 1, "worse"),
        ("The pneumothorax has resolved and has not recurred.", "Pneumothorax", 0, "better"),
        ("The edema has resolved but the effusion has recurred.", "Edema", 0, "better"),
        ("There was an effusion. This has resolved.", EFFUSION, 0, "better"),
        ("The PICC was removed and replaced.", DEVICES, 1, "none"),
        ("Recommend removal of the catheter.", DEVICES, 1, "none"),
        ("Removal of the NG tube is advised.", DEVICES, 1, "none"),
        ("Interval removal of the NG tube.", DEVICES, 0, "none"),
        ("Repeat in six weeks to ensure resolution of the pneumonia.", "Pneumonia", 1, "none"),
        ("Follow up until the opacity has cleared.", "Lung Opacity", 1, "none"),
        ("Pneumothorax: no, effusion: small left", EFFUSION, 1, "none"),
        ("Pneumothorax: no, effusion: small left", "Pneumothorax", 0, "none"),
        ("Edema -ve", "Edema", 0, "none"),
        ("Effusion? Yes.", EFFUSION, 1, "none"),
        ("Nil consolidation.", "Consolidation", 0, "none"),
        ("Left basal opacity, ?atelectasis", "Atelectasis", -1, "none"),
        ("Left basal opacity, ?atelectasis", "Lung Opacity", 1, "none"),
        ("Early pneumonia? No effusion.", "Pneumonia", -1, "none"),
        ("Effusions, smaller on the left than on the right.", EFFUSION, 1, "none"),
        ("The effusion is now larger on the right.", EFFUSION, 1, "worse"),
        ("Two nodules, the larger at the apex.", "Lung Lesion", 1, "none"),
        ("The edema was less marked on the previous radiograph.", "Edema", 1, "worse"),
        ("The effusion was larger than on the prior study.", EFFUSION, 1, "worse"),
        ("A nodule, which was not seen on the prior study.", "Lung Lesion", 1, "worse"),
        ("The mass measures 3.1 x 2 cm (previously 18 mm).", "Lung Lesion", 1, "worse"),
        ("The nodule is 10 mm, previously 10 mm.", "Lung Lesion", 1, "stable"),
        ("The effusion has gone from large to small.", EFFUSION, 1, "better"),
        ("An early pneumonia is not unlikely.", "Pneumonia", -1, "none"),
        ("There is no doubt that a pneumothorax is present.", "Pneumothorax", 1, "none"),
        ("The bases cannot be said to be free of consolidation.", "Consolidation", -1, "none"),
        ("Effusion (-), edema (+)", EFFUSION, 0, "none"),
        ("Effusion (-), edema (+)", "Edema", 1, "none"),
        ("Interval d/c of the chest tube.", DEVICES, 0, "none"),
        ("Susp. for pneumonia.", "Pneumonia", -1, "none"),
        ("Pneumothorax: indeterminate on this supine film.", "Pneumothorax", -1, "none"),
        ("Left 6th rib #.", "Fracture", 1, "none"),
        ("Basal opacity, D/D atelectasis / pneumonia.", "Atelectasis", -1, "none"),
        ("The previously noted effusion is not seen in the present study.", EFFUSION, 0, "better"),
        ("The edema is not as extensive as it was two days ago.", "Edema", 1, "better"),
        ("The pneumothorax is larger on the expiratory view.", "Pneumothorax", 1, "none"),
        ("The queried fracture is not confirmed.", "Fracture", 0, "none"),
        ("Near-total resolution of the consolidation.", "Consolidation", 1, "better"),
        ("The effusion, having cleared in May, is back.", EFFUSION, 1, "worse"),
        ("Cardiomegaly with a CTR of 0.64, up from 0.56.", "Cardiomegaly", 1, "worse"),
        ("The PICC line has been removed.", DEVICES, 0, "none"),
        ("The catheter is no longer in place.", DEVICES, 0, "none"),
        ("No complication from the new central line.", DEVICES, 1, "none"),
        ("The cause of the effusion is not apparent.", EFFUSION, 1, "none"),
        ("The left effusion has resolved, but a small one remains on the right.", EFFUSION, 1, "better"),
        ("Complete resorption of the pneumothorax.", "Pneumothorax", 0, "better"),
        ("Almost complete resorption of the pneumothorax.", "Pneumothorax", 1, "better"),
        ("The nodule can no longer be made out.", "Lung Lesion", 0, "better"),
        ("The heart size has returned to normal.", "Cardiomegaly", 0, "better"),
        ("Resolution of the opacity should be confirmed.", "Lung Opacity", 1, "none"),
        ("Resolution of the opacity has not occurred.", "Lung Opacity", 1, "stable"),
        ("Although thought to have resolved, the effusion persists.", EFFUSION, 1, "stable"),
        ("Effusion/pneumothorax: absent.", EFFUSION, 0, "none"),
        ("The edema is no better and no worse.", "Edema", 1, "stable"),
        ("More consolidation than on Monday.", "Consolidation", 1, "worse"),
        ("Opacities are denser in the lower zones than in the upper.", "Lung Opacity", 1, "none"),
        ("The atelectasis is similar on both sides.", "Atelectasis", 1, "none"),
        ("One could not exclude a small effusion.", EFFUSION, -1, "none"),
        ("I cannot identify a fracture.", "Fracture", 0, "none"),
        ("A 2 cm nodule lies 4 cm from the apex.", "Lung Lesion", 1, "none"),
    ],
)
def test_resolution_shorthand_and_comparatives(text, finding, label, change):
    assert read(text, finding) == (LABELS[label], change)


def test_the_shared_sentences(shared):
    with (shared / "cases" / "sentences.csv").open(newline="") as stream:
        for row in csv.DictReader(stream):
            label, change = read(row["text"], row["finding"])
            assert (label, row["change"] and change) == (LABELS[int(row["label"])], row["change"]), row
