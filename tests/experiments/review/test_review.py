import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect

from recap.core.studies.corpus import Corpus, Provenance
from recap.core.studies.store import save_corpus
from recap.core.studies.study import Study, StudyImage, View
from recap.experiments.review.wording import marked
from recap.inference.exports.wording import plain
from recap.metrics.predictions import Prediction, write_predictions
from recap.reports.labellers.rules import RuleLabeller
from tests.chromium import check_layout, launched, opened, screens, tab_to

MARKUP = "<script>document.title = 'ran'</script><b>bold</b> {{ 6 * 7 }} &amp;"
# The draft, the reference and the prior, by id.
PLANTED = {
    "right": ("Small left effusion.", "Left pleural effusion.", None),
    **{f"missed{number}": ("No effusion.", "Small effusion.", None) for number in range(6)},
    "invented": ("possible effusion .", "No effusion.", None),
    "swapped": ("Right effusion.", "Left effusion.", None),
    "sideless": ("Small effusion.", "Left effusion.", None),
    "elsewhere": ("The left effusion has resolved.", "The right effusion has resolved.", "earlier"),
    "gone": ("The right effusion has resolved.", "Interval resolution of the right effusion.", "earlier"),
    "smaller": ("Small effusion.", "Large effusion.", None),
    "synonym": ("Small effusion.", "Mild effusion.", None),
    "sizeless": ("Left effusion.", "Large left effusion.", None),
    "first": ("The effusion has decreased.", "The effusion has increased.", None),
    "<i>reversed</i>": (f"The effusion has decreased. {MARKUP}", f"The effusion has increased. {MARKUP}", "earlier"),
}


@pytest.fixture
def review(cli, tmp_path):
    image = tmp_path / "PHANTOM^ALPHA.jpg"
    Image.new("L", (1250, 1500), 90).save(image, comment="PHANTOM^ALPHA")

    def study(name, report, **fields):
        (labels,) = RuleLabeller().label([report])
        images = (StudyImage(str(image)), StudyImage(str(image), View.LATERAL))
        return Study(id=name, patient_id="p", split="test", images=images, report=report, labels=labels, **fields)

    studies = [study(name, reference, prior_id=prior) for name, (_, reference, prior) in PLANTED.items()]
    studies.append(study("earlier", f"Earlier. {MARKUP}", prior_only=True))
    save_corpus(Corpus(studies=studies, provenance=Provenance(format="csv", labels="rules-v2")), tmp_path / "corpus")
    write_predictions(tmp_path / "drafts.csv", [Prediction(name, texts[0]) for name, texts in PLANTED.items()])

    def run(*options):
        out = tmp_path / "pages"
        outcome = cli("review", tmp_path / "drafts.csv", "--corpus", tmp_path / "corpus", "--out", out, *options)
        assert outcome.status == 0, outcome.err
        return out, outcome

    return run


def missed_shown(folder):
    section = (folder / "pleural-effusion.html").read_text().split('id="missed"')[1].split("</section>")[0]
    return re.findall(r'class="study">(\w+)', section)


def test_each_planted_error_is_found_under_its_kind(review):
    folder, outcome = review()
    assert json.loads((folder / "review.json").read_text())["errors"]["Pleural Effusion"] == {
        "missed": [f"missed{number}" for number in range(6)],
        "invented": ["invented"],
        "wrong_side": ["swapped"],
        "side_left_out": ["sideless"],
        "wrong_resolved_side": ["elsewhere"],
        "wrong_size": ["smaller"],
        "size_left_out": ["sizeless"],
        "wrong_direction": ["<i>reversed</i>"],
    }
    assert outcome.out.splitlines()[1].strip() == "6  Pleural Effusion, missed"
    assert "In 1 of the 1 it is only uncertain" in (folder / "pleural-effusion.html").read_text()
    assert not any(b"ALPHA" in path.read_bytes() or "ALPHA" in path.name for path in folder.rglob("*.*"))


def test_the_cap_hides_no_total_and_the_seed_chooses(review):
    folder, _ = review("--cases", 3)
    chosen = missed_shown(folder)
    assert len(chosen) == 3 and "Missed: 3 shown of 6" in (folder / "pleural-effusion.html").read_text()
    assert missed_shown(review("--cases", 5)[0])[:3] == chosen
    assert missed_shown(review("--cases", 3, "--seed", 1)[0]) != chosen


def test_a_lost_image_is_said_and_loses_no_case(review, tmp_path):
    (tmp_path / "PHANTOM^ALPHA.jpg").unlink()
    folder, outcome = review()
    assert "1 of 1 images cannot be shown" in outcome.err
    assert len(missed_shown(folder)) == 6 and "could not be read" in (folder / "pleural-effusion.html").read_text()


def test_each_case_of_the_random_sample_says_whether_it_is_wrong(review):
    cases = (review("--cases", 50)[0] / "index.html").read_text().split("<article")[1:]
    marks = {re.search(r'"study">(.*?)<', case)[1]: re.findall("[✓✗] ([^<]*)", case) for case in cases}
    assert {name for name in marks if marks[name] == ["No error found"]} == {"right", "gone", "synonym", "first"}
    assert (marks["smaller"], marks["missed0"]) == (["Pleural Effusion, wrong size"], ["Pleural Effusion, missed"])


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


@screens
def test_moved_pages_work_by_keyboard_and_reports_stay_text(browser, screen, review, tmp_path):
    moved = review("--cases", 1)[0].rename(tmp_path / "moved #1")
    with opened(browser, (moved / "index.html").as_uri(), moved.as_uri(), **screen) as page:
        check_layout(page, screen, "a")
        tab_to(page, page.get_by_role("link", name="Pleural Effusion", exact=True))
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Wrong direction").click()
        check_layout(page, screen, "a")
        case = page.locator("#wrong_direction article")
        assert [text.endswith(MARKUP) for text in case.locator(".text").all_inner_texts()] == [True] * 3
        assert case.locator("mark").all_inner_texts() == ["The effusion has decreased", "The effusion has increased"]
        assert case.locator(".study").inner_text() == "<i>reversed</i>"
        assert page.locator("script").count() == 1 and "hold patient data" in page.locator(".notice").inner_text()

        current, _, lateral = case.locator(".frame").all()
        expect(current.locator("img")).to_have_js_property("naturalHeight", 1024)
        for frame, captions in ((current, ["Current", "Prior"]), (lateral, ["Second view"])):
            tab_to(page, frame)
            height = frame.bounding_box()["height"]
            page.keyboard.press("Enter")
            expect(case.locator("figcaption:visible")).to_have_text(captions)
            assert frame.bounding_box()["height"] > 1.5 * height
            page.keyboard.press("+")
            assert frame.locator("img").bounding_box()["height"] > 2.25 * height
            page.keyboard.press("Escape")
            expect(case.locator("figcaption:visible")).to_have_count(3)
        tab_to(page, page.locator(".foot").get_by_role("link", name="All findings"))
        page.keyboard.press("Enter")
        expect(page.locator("#totals")).to_be_visible()


def test_a_runs_totals_are_those_of_its_scores(cli, tiny_run, phantom_corpus, tmp_path):
    run = tmp_path / "moved" / "run"
    shutil.copytree(tiny_run / "test", run / "test")  # No model of any kind is needed.
    shutil.copy(tiny_run / "run.json", run)
    assert "Name its folder with --corpus" in cli("review", run).err
    assert cli("review", run, "--corpus", phantom_corpus, "--cases", 1).status == 0
    errors = json.loads((run / "review" / "review.json").read_text())["errors"]
    scores = json.loads((tiny_run / "test" / "metrics.json").read_text())
    assert errors.keys() == scores["per_finding"].keys()
    for finding, figures in scores["per_finding"].items():
        assert len(errors[finding]["missed"]) == round(figures["support"] * (1 - figures["recall"]))
    for name, kinds in {
        "side": ["wrong_side", "side_left_out"],
        "severity": ["wrong_size", "size_left_out"],
        "direction": ["wrong_direction"],
    }.items():
        wrong = sum(len(found[kind]) for found in errors.values() for kind in kinds)
        assert wrong == round(scores[f"{name}_support"] * (1 - (scores[f"{name}_accuracy"] or 0)))


def test_a_readers_notes_survive_and_the_pages_are_private(cli, review, tmp_path):
    out, _ = review()
    for notes in (out / "notes.txt", out / "images" / "notes.txt"):
        notes.write_text("Look again.")
    review("--cases", 1)
    assert [notes.read_text() for notes in out.rglob("notes.txt")] == ["Look again."] * 2
    assert {path.stat().st_mode & 0o077 for path in (out, *out.rglob("*")) if path.stem != "notes"} == {0}

    options = ("--corpus", tmp_path / "corpus", "--out", out)
    other = shutil.copy(tmp_path / "drafts.csv", tmp_path / "other.csv")
    assert "for something else" in cli("review", other, *options).err
    (out / "index.html").write_text("Annotated.")
    assert "index.html has changed" in cli("review", tmp_path / "drafts.csv", *options).err
    review("--overwrite")
    assert (out / "index.html").read_text() != "Annotated." and (out / "notes.txt").exists()


def test_refusals(cli, review, tiny_run, tmp_path):
    for arguments, message in [
        ([tmp_path], "is not a run"),
        ([tmp_path / "drafts.csv", "--out", tmp_path / "new"], "Give --corpus"),
        ([tiny_run, "--corpus", tmp_path / "corpus"], "its content differs"),
        ([tiny_run, "--out", tmp_path / "corpus"], "pass --overwrite"),
    ]:
        outcome = cli("review", *arguments)
        assert outcome.status == 2 and message in outcome.err


@given(st.lists(st.sampled_from(["No effusion", "edema", ".", " ", "\n", "(", "\\"]) | st.text(max_size=3)))
def test_marking_keeps_the_whole_report(pieces):
    report = "".join(pieces)
    assert "".join(piece for piece, _ in marked(report, "Edema")) == plain(report)
