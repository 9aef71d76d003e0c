import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recap.phantom.cohort import cohort_visits
from recap.reports.deidentification.identifiers import Identifiers
from recap.reports.deidentification.scrubbing import scrub_report, scrub_reports
from recap.reports.deidentification.words import TAGS
from recap.reports.sections import parse_sections

ALPHA = Identifiers(("PHANTOM^ALPHA",), ("DUMMY^BETA^^DR",), ("0042517", "K9X31"))
FINDING = "Small left effusion."


@pytest.mark.parametrize(
    "phi",
    [
        "Electronically signed by: Gamma Mock, M.D. on 3/4/2020 10:32 AM",
        "ELECTRONICALLY SIGNED BY MOCK, GAMMA ON 2020-03-04",
        "Signed by:\nGamma Mock\nConsultant Radiologist\nNowhere General Hospital",
        "Dictated by Dr. G. Mock. Transcribed by gm.",
        "Reported by Gamma van der Mock (GMC 1234567)",
        "Gamma J. Mock, MD",
        "Gamma Small, MD, FRCR",
        "Radiologist: MOCK, GAMMA",
        "/s/ Gamma Mock",
        "I have personally reviewed the images and agree with the report.",
        "Findings were discussed with Dr. Mock by telephone at 10:30 a.m. on March 4, 2020.",
        "These findings were discussed with\nDr. Gamma\nMock at 1030 hours.",
        "FINDINGS WERE DISCUSSED WITH DR MOCK\nBY TELEPHONE AT 10:30.",
        "findings discussed with dr. gamma mock.",
        "Dr. J. Small was informed.",
        "Dr Hickman notified.",
        "Signed by Gamma Hickman",
        "The effusion was discussed with nurse Gamma, who read it back.",
        "Results called to the ward at 14:05.",
        "Critical result communicated at 2 pm.",
        "Patient: PHANTOM, ALPHA   MRN: 0042517   DOB: 01/02/1950   Sex: F",
        "Accession number: AB-77123",
        "Tel: (555) 010-0199",
        "Alpha Phantom 42517 K9X31",
        "Dr. med. G. Mock",
        "Validated by Gamma Mock",
        "Report author - Gamma Mock",
        "Signer Name: Gamma Mock",
        "Interpreting Radiologist: Mock, Gamma",
        "Kind regards,\nGamma Mock",
        "Gamma Mock, Consultant Radiologist",
        "Gamma Mock\nConsultant Radiologist",
        "D/W Mock (ED) 14:22.",
        "Gamma Mock was informed by telephone.",
        "Message left for Dr Mock.",
        "Phone +44 20 7946 0123, extension 4410.",
    ],
)
def test_what_is_only_phi_goes_wherever_it_stands(phi):
    for report in (f"{FINDING}\n{phi}", f"{FINDING[:-1]}\n{phi}", f"{phi}\n\n{FINDING}"):
        assert scrub_report(report, ALPHA).rstrip(".") == FINDING[:-1]
    assert scrub_report(f"{FINDING} {phi}", ALPHA) == FINDING


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("Large right pneumothorax, discussed with Dr. Mock at 10:30.", "Large right pneumothorax."),
        ("Dr. Mock was notified of a new 4.5 cm left nodule at 9 am.", "New 4.5 cm left nodule."),
        ("Told Dr Mock that there is no evidence of pneumothorax.", "There is no evidence of pneumothorax."),
        ("Discussed with Dr. M. Heart is enlarged.", "Heart is enlarged."),
        ("Discussed with Dr Mock\nSmall left effusion", "Small left effusion"),
        ("No effusion Signed by Gamma Mock", "No effusion."),
        (
            "Compared to 03/04/2020, the effusion has increased.",
            "Compared to the prior study, the effusion has increased.",
        ),
        ("Unchanged since 4 March 2020.", "Unchanged since the prior study."),
        ("Larger than on the radiograph dated 4-Mar-20 at 09:15.", "Larger than on the radiograph."),
        ("The nodule on the CT of 2019 measured 4.5 cm (3/14/19).", "The nodule on the CT measured 4.5 cm."),
        ("Seen on the 2020-03-04 study and in March.", "Seen on the study and."),
        ("Mrs. Phantom has a 4.5 cm mass.", "The patient has a 4.5 cm mass."),
        ("Alpha's heart is enlarged.", "The patient's heart is enlarged."),
        ("As requested by Dummy, a lateral view was added.", "As requested, a lateral view was added."),
        ("Tube placed by Mock is in place. Signed by Gamma Mock.", "Tube placed is in place."),
        ("The effusion discussed with Dr Mock yesterday has resolved.", "The effusion has resolved."),
        ("The effusion, reported by Dr Mock on 3/4/2020, is larger.", "The effusion is larger."),
        ("Nodule. Dr Mock was told that the nodule measures 4.5 cm.", "Nodule. Nodule measures 4.5 cm."),
        ("Free air was communicated to the surgical team.", "Free air."),
        ("Told spine surgeon Gamma Mock right away.", ""),
        ("Pneumothorax Signed by Gamma Mock", "Pneumothorax."),
        ("Discussed with Dr Mock.\nSevere Scoliosis\nRECOMMEND CT", "Severe Scoliosis\nRECOMMEND CT"),
        ("Since 12 Mar '21 effusion has grown.", "Since the prior study effusion has grown."),
        ("CT (2019) showed it. Stable since 03-2021.", "CT showed it. Stable since the prior study."),
    ],
)
def test_findings_outlive_the_phi_in_their_sentence(report, expected):
    assert scrub_report(report, ALPHA) == expected


@pytest.mark.parametrize(
    "report",
    [
        "A 4.5 cm mass, 1.2 x 3.4 cm before, fills 2/3 of the lobe at T11-12, T10/11/12 and L1/2.",
        "Fractures of ribs 8/9/10. The effusion rose from 1/3 to 2/3; drained of 2000 ml.",
        "Cardiothoracic ratio 15/30 (1:2). Nodule at 10 o'clock, series 2:45. Follow up in 6 weeks.",
        "Opacity 2 may be atelectasis, as discussed above. MR imaging may miss it. DR CHEST PA. DO NOT USE THE LINE.",
        "The cavity communicated with a bronchus. The so-called azygos lobe was reported on CT, verified by CT.",
        "Pleural extension 4.5 cm. Extension 3rd rib. Fluid of 1900 milliliters. Pneumothorax verified by Ultrasound.",
        "  Patient: rotated.\r\n\r\nLungs:  clear\xa0\n1. Kerley B lines.\n2. Swan-Ganz catheter. ",
    ],
)
def test_a_report_with_no_phi_is_untouched(report):
    assert scrub_report(report, ALPHA | Identifiers(ids=("2000", "T11-12", "4.5", "2"))) == report


@pytest.mark.parametrize("family", ["Small", "Long", "Lung", "Hickman"])
@pytest.mark.parametrize("case", [str, str.upper])
def test_a_name_that_is_a_medical_word_leaves_the_findings(family, case):
    findings = "Small left effusion. Lung volumes are low. Long left Hickman line in the small lung."
    report = f"Alpha {family}\n{findings} {family}, Alpha. Discussed with Dr. {family}."
    assert scrub_report(case(report), Identifiers((f"{family.upper()}^ALPHA",))) == case(findings)


def test_headers_stay_and_accents_do_not_hide_a_name():
    report = "HISTORY: Phäntom-Omega, cough. FINDINGS: Discussed with Dr Mock. Clear.\nIMPRESSION: Signed by G Mock"
    assert parse_sections(scrub_report(report, ALPHA)) == {"history": "The patient, cough.", "findings": "Clear."}


@pytest.mark.parametrize(
    ("header", "written"),
    [
        ("PHAENTOM^ALPHA", "Phäntom"),
        ("PHÄNTOM^ALPHA", "Phaentom"),
        ("PHANTOM^ALPHA", "Pha\u0308ntom"),
        ("PHANTOM^ALPHA", "Ałpha Phantøm"),
        ("DE LA PHANTOM^ALPHA", "De la Phantom"),
    ],
)
def test_a_header_may_spell_a_name_otherwise(header, written):
    assert scrub_report(f"{written} has a mass.", Identifiers((header,))) == "The patient has a mass."


def test_a_known_id_may_hold_a_space():
    assert scrub_report("Clear.\nAB 12345", Identifiers(ids=("ab 12345",))) == "Clear."


def test_staff_named_in_one_report_go_from_all_unless_the_word_is_in_use():
    nobody = Identifiers()
    reports = ["Clear. Signed by Gamma Mock.", "Clear.\nMock", "Clear. Dr Tortuous told.", "Tortuous, very tortuous."]
    scrubbed = scrub_reports({index: (report, nobody) for index, report in enumerate(reports)})
    assert list(scrubbed.values()) == ["Clear.", "Clear.", "Clear.", "Tortuous, very tortuous."]


@pytest.mark.parametrize("word", ["XXXX", "KYPHOTIC"])
def test_a_word_that_a_cue_catches_once_stays_in_other_reports(word):
    reports = [f"SIGNED BY DR MOCK {word}", f"{word} SPINE.", f"SPINE IS {word}."]
    scrubbed = scrub_reports({report: (report, Identifiers()) for report in reports})
    assert list(scrubbed.values()) == ["", *reports[1:]]


def test_phantom_reports_are_untouched():
    reports = [visit.report.text for visit in cohort_visits(patients=60, seed=0)]
    assert [scrub_report(report, Identifiers(("SMALL^LUNG",))) for report in reports] == reports


WORDS = "Dr. Phantom|ALPHA|signed by|discussed with|MD|,|.|\n|FINDINGS:|effusion|3/4/2020|at|(|0042517|\ufdd0|Mr|J."


@given(st.lists(st.sampled_from(WORDS.split("|")) | st.text(max_size=3), max_size=20))
def test_no_known_name_id_or_tag_survives(words):
    scrubbed = scrub_report(" ".join(words), ALPHA)
    assert not re.search("phantom|alpha|0042517|2020", scrubbed, re.IGNORECASE)
    assert set(scrubbed).isdisjoint(set(TAGS) - set("".join(words)))


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ("<p>No effusion.</p><p>Signed by <b>Dr Mock</b></p>", "No effusion."),
        ("A nodule of <5 mm &amp; a scar.", "A nodule of <5 mm & a scar."),
        ("No effusion.\nJQ/mk", "No effusion."),
        ("No effusion. JQ:xk", "No effusion."),
        ("No effusion.\nTypist: MK", "No effusion."),
        ("No effusion.\nPA/LAT", "No effusion.\nPA/LAT"),
        ("Sternotomy 2009.", "Sternotomy."),
        ("About 2000 ml of fluid.", "About 2000 ml of fluid."),
        ("Fractures of ribs 9-10-11.", "Fractures of ribs 9-10-11."),
        ("Left rib fractures, 9-10-11.", "Left rib fractures, 9-10-11."),
        ("Rib fractures seen on 9-10-11.", "Rib fractures seen."),
    ],
)
def test_markup_initials_years_and_ribs(report, expected):
    assert scrub_report(report) == expected
