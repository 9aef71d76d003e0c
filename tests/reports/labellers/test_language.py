import pytest

from recap.reports.labellers.language import is_english

ENGLISH = """\
No PTX.
Clear lungs
Normal.
NAD
No pneumothorax
Cardiomegaly.
Pneumothorax excluded.
Pneumothorax persists.
Pneumothorax absent.
Tiny apical pneumothorax.
Normal study.
Hiatal hernia.
Tension pneumothorax.
No acute process.
Dextroscoliosis.
ET TUBE OK. LE EDEMA.
s/p CABG, AICD, LLL atx, sm L eff
No PTX. Discussed with Dr. de la Cruz and Dr. Müller.
Known Sjögren syndrome. Lungs are clear.
XXXX XXXX XXXX are normal. T12 wedge, 5 µm.
""".splitlines()

FOREIGN = """\
Kein Pneumothorax
KEIN PNEUMOTHORAX.
Pneumothorax rechts.
Normalbefund
Pneumothorax ausgeschlossen.
Ausschluss Pneumothorax.
Spannungspneumothorax unveraendert.
Pneumothorax ruecklaeufig.
Pneumothorax exclu.
Pneumothorax uitgesloten.
Pneumothorax udelukket.
Pneumothorax poissuljettu.
Pneumonia wykluczona.
Bronchopneumonie.
FINDINGS: Kein Erguss. IMPRESSION: Normal.
Herz normal gross. Keine Stauung, kein Infiltrat.
Pas de pneumothorax.
Absence de pneumothorax droit.
Cardiomégalie.
No hay neumotórax.
No derrame pleural.
Cardiomegalia
Sin consolidacion.
Geen pneumothorax.
Sem pneumotorax.
Non versamento pleurico.
Ingen pneumothorax.
Sydämen koko normaali, keuhkot ilmastoituvat tasaisesti.
Jantung membesar, corakan bronkovaskuler meningkat.
Пневмоторакса нет.
未见气胸。
気胸なし
لا يوجد استرواح
""".splitlines()


@pytest.mark.parametrize("text", ["", *ENGLISH])
def test_terse_english_passes(text):
    assert is_english(text)


@pytest.mark.parametrize("text", FOREIGN)
def test_other_languages_do_not(text):
    assert not is_english(text)
