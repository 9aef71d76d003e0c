"""Every sentence here is invented."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.core.errors import RecapError
from recap.core.studies.observations import FINDINGS, Progression
from recap.core.text.cleaners import CLEANERS
from recap.reports.labellers import load_labeller
from recap.reports.labellers.comparisons import makes_comparison, read_progressions
from recap.reports.labellers.rules import Mention, label_sentence, mentions

NICKNAMES = """mediastinum heart opacity lesion edema consolidation pneumonia atelectasis pneumothorax effusion pleura
fracture device"""
SHORT = dict(zip(NICKNAMES.split(), FINDINGS[:-1], strict=True))
VALUES = {"+": 1, "-": 0, "?": -1}

CASES = {
    # Negation and its reach
    "No lobar consolidation, large effusion, or apical pneumothorax": "-consolidation -effusion -pneumothorax",
    "No apical pneumothorax, tiny left effusion": "-pneumothorax +effusion",
    "No edema, small nodule or fracture": "-edema -lesion -fracture",
    "No pneumothorax is found and the heart is enlarged": "-pneumothorax +heart",
    "No edema, heart is mildly enlarged": "-edema +heart",
    "No edema but there is lingular consolidation": "-edema +consolidation",
    "No pneumothorax with the pigtail in place": "-pneumothorax +device",
    "No patchy opacity concerning for pneumonia": "-opacity -pneumonia",
    "No opacity that could be pneumonia": "-opacity -pneumonia",
    "No effusion, possible lingular pneumonia": "-effusion ?pneumonia",
    "Both lungs clear of consolidation": "-consolidation",
    "Consolidation is not seen, effusion is present": "-consolidation +effusion",
    "The opacity does not represent pneumonia": "+opacity -pneumonia",
    "No effusion, left basal atelectasis": "-effusion +atelectasis",
    "No edema, and the effusions are small": "-edema +effusion",
    "The mucus plug has resolved, small effusion": "+effusion",
    "Pneumothorax: no": "-pneumothorax",
    # Uncertainty
    "Lingular opacity may reflect atelectasis": "+opacity ?atelectasis",
    "Lingular atelectasis versus pneumonia": "?atelectasis ?pneumonia",
    "Lingular atelectasis or pneumonia": "?atelectasis ?pneumonia",
    "Cannot exclude a rib fracture": "?fracture",
    "Left effusion and atelectasis, added pneumonia cannot be excluded": "+effusion +atelectasis ?pneumonia",
    "Possible tiny effusion and moderate cardiomegaly": "?effusion +heart",
    "Lingular opacity consistent with pneumonia": "+opacity +pneumonia",
    "This is edema, less likely pneumonia": "+edema ?pneumonia",
    # History and questions
    "Please evaluate for pneumonia": "",
    "History of pneumonia, now with a lingular opacity": "+opacity",
    "With a history of cancer, a nodule is seen": "+lesion",
    "If there is concern for fracture, obtain rib views": "",
    "Effusions, if any, are small": "+effusion",
    # Change
    "The edema and the effusion have resolved": "-edema -effusion",
    "The edema has almost completely resolved": "+edema",
    "The pneumothorax has not resolved": "+pneumothorax",
    "Resolved effusion and new consolidation": "-effusion +consolidation",
    "The pneumothorax is no longer seen": "-pneumothorax",
    "No change in the effusion or the edema": "+effusion +edema",
    "No increase in the effusion": "+effusion",
    "No new consolidation": "-consolidation",
    # Devices
    "The drain has been removed": "-device",
    "The drain has been removed and the PICC remains in place": "+device",
    "After removal of the drain a tiny pneumothorax persists": "-device +pneumothorax",
    "The feeding tube enters the stomach and its tip is not visualized": "+device",
    "No pneumothorax following catheter insertion": "-pneumothorax +device",
    "Removal of the feeding tube, left drain and PICC": "-device",
    "EKG leads cross the chest": "",
    # Heart and mediastinum
    "Normal heart size, widened mediastinum": "-heart +mediastinum",
    "Heart and mediastinum look normal, mild edema": "-heart -mediastinum +edema",
    "The heart is not enlarged": "-heart",
    "The heart is top normal": "-heart",
    "The heart is borderline enlarged": "?heart",
    "Cardiac and mediastinal outlines are stable": "?heart ?mediastinum",
    "The heart is stable and normal": "-heart",
    "Heart is normal with enlarged pulmonary arteries": "-heart",
    "The nodule behind the heart is stable": "+lesion",
    # Look-alikes and compounds
    "Pericardial effusion and soft tissue edema": "",
    "No pleural or pericardial effusion": "-effusion",
    "Kerley B lines and a calcified granuloma": "",
    "Loculated hydropneumothorax": "+pneumothorax +effusion",
    "Lingular atelectasis/consolidation": "+atelectasis +consolidation",
    "Lingular atelectasis/plugging": "+atelectasis",
    "A nodular opacity, not seen on the lateral view": "+lesion",
    "A metallic density and a coronary stent": "",
    "Smooth pleural thickening": "+pleura",
    "Heart and vascular engorgement seem normal": "-heart -edema",
    "Slight edema, otherwise normal": "+edema",
    "The heart is obscured by a large effusion": "+effusion",
    "Heart size is normal to slightly enlarged": "?heart",
    "A parapneumonic effusion": "+effusion",
    "The pneumothorax is no longer discernible": "-pneumothorax",
    "Hairline fractures can be missed": "",
    "A skin fold mimics a pneumothorax": "",
    # Words that the rest of the sentence explains
    "The third sternal wire is fractured": "",
    "Sternal wires and a fractured rib": "+fracture",
    "Collapse of a midthoracic vertebra": "",
    "A nodule in the thyroid": "",
    "A round lesion in the lingula": "+lesion",
    "A lytic rib lesion over the left lung": "",
    "Tiny pleural effusion versus thickening": "?effusion ?pleura",
    "Fluid tracks along the major fissure": "+effusion",
}


def labels_of(expected):
    labels = {SHORT[word[1:]]: VALUES[word[0]] for word in expected.split()}
    healthy = all(label == 0 or finding == "Support Devices" for finding, label in labels.items())
    return (*(labels.get(finding) for finding in FINDINGS[:-1]), 1 if healthy else None)


@pytest.mark.parametrize(("sentence", "expected"), CASES.items())
def test_a_sentence_reads_the_same_raw_wrapped_and_cleaned(sentence, expected):
    spellings = [sentence, sentence.upper().replace(" ", "\r\n"), f"1. ___ {sentence} XXXX. 2. [UNK] ."]
    spellings += [clean(f"{sentence}.") for clean in CLEANERS.values()]
    assert load_labeller().label(spellings) == [labels_of(expected)] * len(spellings)
    assert label_sentence(sentence) == labels_of(expected)


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("No left effusion. Possible right effusion.", "?effusion"),
        ("Left effusion. Possible right effusion. No large effusion.", "+effusion"),
        ("No pneumothorax. Edema.", "-pneumothorax +edema"),
        ("", ""),
    ],
)
def test_positive_outranks_uncertain_outranks_negative(report, expected):
    assert load_labeller().label([report]) == [labels_of(expected)]


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (
            "Opacity at the left base and a trace right effusion.",
            [Mention("Lung Opacity", 1, "left"), Mention("Pleural Effusion", 1, "right", "mild")],
        ),
        ("Large right and small left effusions.", [Mention("Pleural Effusion", 1, "bilateral", "severe")]),
        ("The heart is markedly enlarged.", [Mention("Cardiomegaly", 1, None, "severe")]),
        ("The effusion is slightly larger.", [Mention("Pleural Effusion", 1, progression=Progression.WORSE)]),
        ("A left PICC line ends in the right atrium.", [Mention("Support Devices", 1, "left")]),
        ("No large effusion.", [Mention("Pleural Effusion", 0)]),
        (
            "Right opacity, likely atelectasis.",
            [Mention("Lung Opacity", 1, "right"), Mention("Atelectasis", -1, "right")],
        ),
        (
            "The left effusion has increased and the right effusion has decreased.",
            [
                Mention("Pleural Effusion", 1, "left", None, Progression.WORSE),
                Mention("Pleural Effusion", 1, "right", None, Progression.BETTER),
            ],
        ),
    ],
)
def test_mentions_carry_their_own_attributes(report, expected):
    assert mentions(report) == expected


WORDS = sorted({word for sentence in CASES for word in sentence.split()})
SENTENCES = st.lists(st.sampled_from(WORDS), max_size=25).map(" ".join)


@given(SENTENCES, SENTENCES)
def test_sentences_are_independent(first, second):
    assert mentions(f"{first}. {second}.") == mentions(first) + mentions(second)


@given(st.one_of(st.text(), SENTENCES))
def test_any_text_gets_consistent_answers(text):
    *findings, _, no_finding = load_labeller().label([text])[0]
    assert no_finding == (None if any(findings) else 1)
    assert makes_comparison(text) or not read_progressions(text).overall


def test_a_sentence_without_end_is_read_to_its_end():
    assert label_sentence("no " + "left edema or " * 5000 + "fracture") == labels_of("-edema -fracture")


def test_a_labeller_loads_by_the_name_that_it_records():
    assert load_labeller(load_labeller().name).name == "rules-v2"
    with pytest.raises(RecapError, match="Did you mean 'rules'"):
        load_labeller("rule")


def test_labelling_imports_nothing_heavy():
    script = "import sys, recap.reports.labellers as l; l.load_labeller().label(['Edema.']); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert not {"nltk", "torch", "pandas"} & set(modules.split())
