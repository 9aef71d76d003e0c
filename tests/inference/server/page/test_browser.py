import csv
import json
import re
import socket
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from recap import Pipeline
from recap.core.studies.store import load_corpus
from recap.inference.exports.wording import EDITED
from recap.inference.server.page.desk import Desk
from recap.inference.server.page.examples import SYNTHETIC
from recap.inference.server.page.kept_reports import KeptReports
from recap.inference.server.server import serving
from recap.inference.server.service import ModelIdentity
from recap.inference.server.uploads import MAX_UPLOAD_BYTES
from recap.phantom.cohort import patient_visits
from recap.reports.sections import parse_sections
from tests.chromium import PATIENCE_SECONDS, TABLET, check_layout, launched, opened, screens, seen_across, tab_to
from tests.invented.dicom import ALPHA, visit, write_image
from tests.invented.drafts import MARKUP, bare_draft, draft, dsrdump
from tests.tiny import tiny_options

TOKEN = "a-token-of-twenty-six-marks"


@pytest.fixture(scope="module")
def browser():
    with launched() as browser:
        yield browser


class Reader:
    """Does on the page what a person would."""

    def __init__(self, page):
        self.page, self.text, self.error = page, page.get_by_label("Draft report"), page.get_by_role("alert")
        self.pasted = page.get_by_label("Prior report, pasted")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def box(self, finding):
        return self.page.get_by_role("checkbox", name=finding)

    def row(self, finding):
        return self.page.locator(f'[data-finding="{finding}"]')

    def choose(self, box, name, content):
        self.page.get_by_label(box, exact=True).set_input_files({"name": name, "mimeType": "", "buffer": content})

    def wait(self):
        self.page.wait_for_selector("main[aria-busy=false]:not(:has([aria-busy=true]))")

    def press(self, name):
        self.button(name).click()
        self.wait()

    def draft(self, study, prior):
        for box, each in (("Current image", study), ("Prior image", prior)):
            self.choose(box, Path(each.image).name, Path(each.image).read_bytes())
        self.wait()
        self.pasted.fill(prior.report)
        self.press("Draft")

    def add(self, words):
        self.text.press("Control+End")
        self.page.keyboard.insert_text(words)

    def download(self, title):
        with self.page.expect_download() as download:
            self.button(title).click()
        return download.value.suggested_filename, download.value.path().read_bytes()


@pytest.fixture
def reader_at(browser):
    with ExitStack() as tabs:
        yield lambda address, **options: Reader(tabs.enter_context(opened(browser, address, address, **options)))


@contextmanager
def started(service, port=0, token=None, **options):
    with serving(desk := Desk(service, **options), socket.create_server(("127.0.0.1", port)), token) as address:
        yield address, desk


def png(image):
    image.save(content := BytesIO(), "PNG", compress_level=0)
    return content.getvalue()


def expected(service, pair, **corrections):
    study, prior = pair
    return service.pipeline.report(study.image, prior_image=prior.image, prior_report=prior.report, **corrections)


@screens
def test_an_example_is_finished_by_keyboard_alone(reader_at, running, screen):
    reader = reader_at(running, **screen)
    page, keys = reader.page, reader.page.keyboard
    tab_to(page, reader.button("Follow-up, worse"))
    keys.press("Enter")
    expect(reader.text).to_be_visible()
    expect(page.get_by_text("Synthetic example", exact=True)).to_be_visible()
    expect(page.get_by_role("note").first).to_contain_text("trained on drawings")
    expect(page.locator("figcaption:visible").first).to_contain_text("Current synthetic")
    check_layout(page, screen, "button, select, label:has([type=checkbox])")
    heights = page.locator("#graph text").evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")
    assert min(heights) >= 11

    tab_to(page, reader.text)
    reader.add(" Call me.")
    tab_to(page, reader.box("Support Devices"))
    place, was = reader.row("Support Devices").bounding_box(), reader.box("Support Devices").is_checked()
    keys.press("Space")
    reader.wait()
    expect(reader.box("Support Devices")).to_be_focused()
    expect(reader.text).to_be_in_viewport(ratio=1)
    assert reader.box("Support Devices").is_checked() != was
    assert reader.row("Support Devices").bounding_box()["y"] == place["y"]
    tab_to(page, page.get_by_role("button", name="Leave Support Devices to the model"))

    reader.button("Text").focus()
    with page.expect_download() as download:
        keys.press("Enter")
    assert all(part in download.value.path().read_text() for part in ("Call me.", EDITED, SYNTHETIC))


def test_corrections_and_edits_are_one_state_that_every_download_holds(reader_at, running, service, pairs, tmp_path):
    reader, pair = reader_at(running), pairs[0]
    page, first = reader.page, expected(service, pair)
    reader.draft(*pair)
    expect(reader.text).to_have_value(first.report)
    expect(page.locator("#marks mark, tr.set")).to_have_count(0)
    offered = page.locator("#findings tbody tr:visible").evaluate_all("all => all.map(row => row.dataset.finding)")
    assert offered == [each.name for each in first.observations[:-1] if each.status != "not_assessed"]
    expect(page.locator("#not-assessed")).to_contain_text(", ".join(first.not_assessed))

    # A change implies its finding, and goes with it.
    name = next(each.name for each in first.observations if each.status in ("negative", "unmentioned"))
    change = page.get_by_label(f"Change of {name}")
    change.select_option("worse")
    reader.wait()
    second = expected(service, pair, observations={name: "positive"}, progressions={name: "worse"})
    assert (reader.text.input_value(), reader.box(name).is_checked()) == (second.report, True)
    expect(page.locator("tr.set")).to_have_attribute("data-finding", name)
    reader.box(name).click()
    reader.wait()
    assert (reader.text.input_value(), change.input_value() == "worse") == (first.report, False)
    expect(page.locator("tr.set")).to_have_count(0)

    page.keyboard.press("Control+z")
    expect(change).to_have_value("worse")
    reader.wait()
    reader.add(f"\n{MARKUP}")
    expect(page.locator("#marks mark").last).to_have_text(MARKUP)
    reader.wait()
    for _ in range(4):  # More often than there are steps.
        page.keyboard.press("Control+z")
    expect(reader.text).to_have_value(first.report)
    expect(reader.pasted).to_have_value(pair[1].report)
    for name_of_button in ("Redo", "Redo", "Reset"):
        reader.press(name_of_button)
    expect(reader.text).to_have_value(first.report)
    reader.press("Undo")
    expect(reader.text).to_have_value(text := f"{second.report}\n{MARKUP}")

    stem = f"{pair[0].id}-draft"
    downloads = dict(map(reader.download, ("Text", "JSON", "HTML", "DICOM SR", "FHIR")))
    assert list(downloads) == [stem + ending for ending in (".txt", ".json", ".html", ".zip", ".fhir.json")]
    as_text, as_json, html, archive, fhir = downloads.values()
    assert json.loads(as_json)["report"] == text and json.loads(as_json)["edited"]
    assert [each["name"] for each in json.loads(as_json)["observations"] if each["corrected"]] == [name]
    dump = dsrdump(ZipFile(BytesIO(archive)).extract(f"{stem}.dcm", tmp_path))
    for shown in (as_text.decode(), html.decode(), dump, json.loads(fhir)["conclusion"]):
        assert "onerror=alert(1)" in shown and EDITED in shown
    assert b"<script" not in html and page.title() == "recap"


def test_the_marks_show_what_differs_from_the_models_own_text(reader_at, running, service, monkeypatch, pairs):
    def write(request, observations=None, **options):
        effusion = "There is a large left effusion. Mild edema." if observations else "There is a small left effusion."
        return replace(service.pipeline.draft(request, **options), report=f"The heart is normal. {effusion}")

    monkeypatch.setattr(service, "draft", write)
    reader = reader_at(running)
    reader.draft(*pairs[1])
    reader.add(" Call me.")
    reader.box("Edema").click()
    expect(reader.text).to_have_value("The heart is normal. There is a large left effusion. Mild edema. Call me.")
    expect(reader.page.locator("#marks mark")).to_have_text(["large", "Mild edema.", "Call me."])
    expect(reader.page.locator("#removed del")).to_have_text(["There is a small left effusion."])


def test_a_side_a_size_and_an_indication_reach_a_grounded_model(
    reader_at, client, service, grounded_run, pairs, tmp_path
):
    service, name = replace(service, pipeline=Pipeline.from_pretrained(grounded_run)), "Pleural Effusion"
    with started(service, kept=KeptReports(tmp_path)) as (address, _):
        reader, (study, prior) = reader_at(address, **TABLET), pairs[0]
        page = reader.page
        reader.draft(study, prior)
        page.get_by_label("Indication").fill("Cough.")
        reader.press("Draft")
        for control in ("Side of Cardiomegaly", "Size of Support Devices"):
            expect(page.get_by_label(control)).to_have_count(0)
        reader.box(name).check()
        for control, value in (("Side", "both"), ("Size", "severe")):
            page.get_by_label(f"{control} of {name}").select_option(value)
        reader.wait()
        check_layout(page, TABLET, "select")
        drafted = json.loads(reader.download("JSON")[1])
        (found,) = (each for each in drafted["observations"] if each["name"] == name)
        assert (found["side"], found["size"], drafted["edited"]) == ("both", "severe", False)
        expect(reader.text).to_have_value(f"{drafted['findings']}\n\nImpression: {drafted['impression']}")
        expect(page.locator('.word[data-sources*="Evidence: the user"]').first).to_be_visible()

        files = {field: Path(each.image).read_bytes() for field, each in (("image", study), ("prior_image", prior))}
        fields = {"prior_text": prior.report, "side": f"{name}=both", "size": f"{name}=large", "indication": "Cough."}
        if reader.row(name).locator("input.set").count():
            fields["observation"] = f"{name}=positive"
        assert client.post(f"{address}/api/report", files=files, data=fields).json()["report"] == drafted["report"]

        reader.button("Save").click()
        expect(page.locator("#state")).to_contain_text("Saved")
        reader.box(name).uncheck()
        expect(page.get_by_label(f"Side of {name}")).to_be_hidden()
        reader.wait()
        expect(reader.error).to_be_hidden()
    with (tmp_path / "studies.csv").open() as table:
        sections = parse_sections([*csv.DictReader(table)][-1]["report"])
    assert sections == {"indication": "Cough.", "findings": drafted["findings"], "impression": drafted["impression"]}


@pytest.mark.parametrize("observations", [True, False], ids=["the paper's", "without Stage 1"])
def test_a_model_is_offered_only_the_corrections_that_it_takes(reader_at, service, desk, observations):
    def write(request, progressions=("Worse",), **_):
        return (draft if observations else bare_draft)(report=" ".join(progressions), progressions=tuple(progressions))

    able = replace(service.pipeline.capabilities, observations=observations, finding_progressions=False)
    pipeline = SimpleNamespace(
        capabilities=able, as_read=service.pipeline.as_read, draft=write, trained_on_drawings=True
    )
    with started(replace(service, pipeline=pipeline), examples=desk.examples) as (address, _):
        reader = reader_at(address)
        for name in ("Follow-up, worse", "New study", "Follow-up, worse"):
            reader.press(name)
        expect(reader.text).to_have_value("Worse")
        expect(reader.page.get_by_role("combobox")).to_have_count(0)
        expect(reader.page.get_by_role("checkbox")).to_have_count(13 + 3 if observations else 0)
        if observations:
            reader.box("stable").check()
            expect(reader.text).to_have_value("worse stable")


def test_no_work_is_lost(reader_at, service, pairs):
    pair = pairs[2]
    with started(service, token=TOKEN) as (address, _):
        reader, port = reader_at(address, http_credentials={"username": "", "password": TOKEN}), int(address[17:])
        page = reader.page

        def shown():
            reader.wait()
            ticked = page.locator("tr.set").evaluate_all("all => all.map(row => row.dataset.finding)")
            return reader.text.input_value(), reader.pasted.input_value(), ticked

        reader.draft(*pair)
        reader.box("Edema").click()
        reader.wait()
        reader.add(" Call me.")
        work = shown()
        reader.pasted.fill(f"{pair[1].report} ")
        expect(reader.button("JSON")).to_be_disabled()  # The draft is of other inputs.
        reader.pasted.fill(pair[1].report)
        reader.press("Draft")
        assert shown() == work and work[2] == ["Edema"]
        page.reload()
        assert shown() == work
        page.wait_for_load_state("networkidle")

    reader.box("Fracture").click()  # While nothing answers.
    expect(page.locator("#connection")).to_contain_text("Your work is kept")
    with started(service, port, TOKEN):
        work = shown()
        assert "Call me." in work[0] and work[2] == ["Edema", "Fracture"]
        expect(page.locator("#connection")).to_be_hidden()
    with started(service, port, TOKEN):
        assert json.loads(reader.download("JSON")[1])["report"] == work[0]

    with started(replace(service, model=ModelIdentity("other", "0")), port, TOKEN) as (_, desk):
        reader.button("JSON").click()
        expect(reader.error).to_contain_text("another model")
        reader.wait()
        desk.files.discard(bool)  # With a reload, neither side has the files.
        page.reload()
        expect(reader.error).to_contain_text("Choose the same again")
        assert shown() == work
        for box, each in zip(("Current image", "Prior image"), pair, strict=True):
            reader.choose(box, Path(each.image).name, Path(each.image).read_bytes())
        assert shown() == work == (json.loads(reader.download("JSON")[1])["report"], *work[1:])
        expect(page.locator("film-viewer img").first).to_have_js_property(
            "naturalWidth", Image.open(pair[0].image).width
        )


def test_the_page_holds_one_patient_and_says_which(reader_at, service, pairs, tmp_path, monkeypatch):
    (first, prior), (second, _) = pairs[0], pairs[-1]
    header = visit(2, "20240506", patient=ALPHA | {"PatientName": "<i>PHANTOM^ALPHA"})
    dicom = write_image(tmp_path / "IM1", np.asarray(Image.open(first.image)), **header)
    stranger = Path(second.image).read_bytes()
    with (large := tmp_path / "large.png").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)

    with started(service) as (address, desk):
        reader = reader_at(address)
        page, patient = reader.page, reader.page.locator("#patient")
        reader.draft(replace(first, images=(replace(first.images[0], path=str(dicom)),)), prior)
        expect(patient).to_have_text(named := "<i>PHANTOM ALPHA · ID A1 · 2024-05-06 · IM1")
        expect(page.locator("figcaption").first).to_have_text("Current PA, 2024-05-06")
        assert reader.download("Text")[0] == "A1-20240506-draft.txt"
        expect(reader.button("Save")).to_have_count(0)
        reader.add(" Call me.")

        # Neither a bad file nor a refused change of patient costs anything.
        page.get_by_label("Current image").set_input_files(large)
        expect(reader.error).to_contain_text("larger than the limit, 128 MB")
        reader.choose("Current image", "<b>{{1}}${1}.png", stranger[:500])
        expect(reader.error).to_contain_text("<b>{{1}}${1}.png is damaged or cut short")
        with page.expect_event("dialog", lambda dialog: dialog.dismiss() or True):
            reader.choose("Current image", "second.png", stranger)
        reader.wait()
        assert patient.inner_text() == named and reader.text.input_value().endswith("Call me.")

        # Another patient, while the first one's draft is still being written.
        began, go_on, write = threading.Event(), threading.Event(), service.draft

        def write_late(request, **options):
            began.set()
            go_on.wait(PATIENCE_SECONDS)
            return write(request, **options)

        monkeypatch.setattr(service, "draft", write_late)
        page.on("dialog", lambda dialog: dialog.accept())
        reader.box("Edema").click()
        assert began.wait(PATIENCE_SECONDS)
        reader.button("New study").click()
        expect(patient).to_have_text("")
        reader.choose("Current image", "second.png", stranger)
        go_on.set()
        expect(patient).to_have_text("second.png")
        reader.wait()
        expect(page.locator("#work:visible, #explanation *, .file.filled ~ .filled")).to_have_count(0)
        expect(reader.pasted).to_have_value("")
        reader.press("Draft")
        assert reader.text.input_value() == service.pipeline.report(second.image).report
        assert (len(desk.files), len(desk.studies)) == (1, 1)

        reader.choose("Current image", "blank.png", png(Image.new("L", (64, 64))))
        expect(patient).to_have_text("blank.png")
        reader.press("Draft")
        expect(reader.error).to_contain_text("To draft it even so, tick Force.")
        reader.box("Force").check()
        reader.press("Draft")
        expect(page.locator("#warnings")).to_contain_text("Forced: the image is blank")


@screens
def test_the_viewer_on_full_size_and_lateral_images(reader_at, running, screen):
    ramp = Image.fromarray(np.tile(np.linspace(0, 255, 2500).astype(np.uint8), (3000, 1)))
    reader = reader_at(running, **screen)
    page, keys = reader.page, reader.page.keyboard
    for box, image in (("Current image", ramp), ("Prior image", ramp.reduce(4)), ("Lateral view", ramp.reduce(5))):
        reader.choose(box, f"{image.width}.png", png(image))
    reader.wait()
    current, prior, lateral = (
        page.locator(f"[data-role={role}] .frame") for role in ("image", "prior_image", "lateral")
    )
    expect(current.locator("img")).to_have_js_property("naturalWidth", 2500)
    expect(page.locator("figcaption:visible")).to_have_text(["Current 2500.png", "Prior 625.png"])
    small, beside = current.bounding_box(), prior.bounding_box()
    assert small["y"] == beside["y"] and small["x"] + small["width"] <= beside["x"]

    def greys(frame):
        """In the middle, and a tenth of the frame to its right."""
        row = seen_across(frame)
        return pytest.approx([row[len(row) // 2], row[len(row) * 6 // 10]], abs=4)

    step = 25.5 * 3000 / 2500 * small["width"] / small["height"]
    assert (plain := greys(current)) == [127.5, 127.5 + step]
    current.focus()
    for key in ("+", "+", "ArrowRight"):
        keys.press(key)
    assert greys(prior) == [127.5 + step / 2.25, 127.5 + 2 * step / 2.25]
    middle = small["x"] + small["width"] / 2, small["y"] + 100
    page.mouse.move(*middle)
    page.mouse.down()
    page.mouse.move(middle[0] + small["width"] / 10, middle[1])
    page.mouse.up()
    assert greys(current) == [127.5, 127.5 + step / 2.25]
    reader.press("Reset view")
    for level, width in ((0.55, 0.5), (0.3, 1.2)):
        for name, value in (("Level", level), ("Width", width)):
            page.get_by_role("slider", name=name).fill(f"{100 * value:.0f}")
        assert greys(current) == [(grey - 255 * level) / width + 127.5 for grey in plain.expected]

    (current.tap if screen is TABLET else current.click)()
    assert current.bounding_box()["height"] > 1.2 * small["height"]
    for name in ("Lateral", "Current", "Prior"):
        reader.button(name).click()
    expect(page.locator("dialog figcaption:visible")).to_have_text(["Lateral 500.png"])
    assert lateral.bounding_box()["height"] > 1.7 * small["height"]
    keys.press("Escape")
    expect(current).to_be_focused()
    assert current.bounding_box() == small


@pytest.mark.usefixtures("without_controls")
def test_ten_saved_reports_fine_tune_the_model(reader_at, cli, service, desk, tiny_run, tmp_path):
    courses = [patient_visits(index, seed=77)[:2] for index in range(10)]
    kept, corpus, run = (tmp_path / name for name in ("kept", "corpus", "run"))
    with started(service, examples=desk.examples, kept=KeptReports(kept)) as (address, _):
        reader = reader_at(address)
        reader.press("First visit")
        reader.press("Save")
        expect(reader.error).to_contain_text("A synthetic example is not saved")
        for number, (*earlier, study) in enumerate(courses, start=1):
            reader.choose("Current image", "IM1.png", png(study.draw()))
            for prior in earlier:
                reader.choose("Prior image", "IM0.png", png(prior.draw()))
                reader.choose("Prior report file", "prior.txt", prior.report.text.encode())
                expect(reader.page.locator("#prior-file p")).to_have_text(prior.report.text)
            reader.wait()
            reader.press("Draft")
            reader.text.fill(study.report.text)
            reader.button("Save").click()
            expect(reader.page.locator("#state")).to_have_text(re.compile(f"Saved.* {number}\\."))

    assert cli("prepare", "csv", kept, "--out", corpus).status == 0
    prepared = load_corpus(corpus)
    found = {(each.report, (prior := prepared.prior_of(each)) and prior.report) for each in prepared.studies}
    assert found >= {(course[-1].report.text, course[0].report.text if course[1:] else None) for course in courses}
    options = tiny_options("stage1.epochs=1", "stage2.epochs=1")
    outcome = cli("run", corpus, *options, "--init", tiny_run, "--out", run)
    assert outcome.status == 0, outcome.err
    assert json.loads((run / "model" / "training.json").read_text())["started_from"]
