import json
import shutil
import threading
import time
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pydicom import dcmread

from recap.inference.server.service import MAX_UPLOAD_BYTES
from recap.inference.server.session_store import SessionStore
from recap.reports.markup import without_layout_codes
from tests.invented.dicom import ALPHA, visit, write_image
from tests.invented.drafts import MARKUP, dsrdump

pytestmark = pytest.mark.filterwarnings("ignore::Warning:gradio.queueing")
UNKNOWN_TAG = "<svg onload=alert(1)>"  # A report loses the tags of layout, and this one reaches the page.
PATIENCE_SECONDS = 60
expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, service, monkeypatch):
    monkeypatch.setattr(service, "uploads", SessionStore())
    monkeypatch.setattr(service, "studies", SessionStore())
    with browser.new_page(reduced_motion="reduce") as page:
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        yield page


def choose(page, field, name, content):
    page.locator(f"#{field} input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})


def upload(page, field, name, content):
    choose(page, field, name, content)
    page.locator(f"#{field} .file-preview").get_by_label(name, exact=True).wait_for()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert condition()


def test_a_visit(page, address, service, pairs, tmp_path):
    study, prior = pairs[0]
    current, report = Path(study.image).read_bytes(), f"{prior.report} {MARKUP} {UNKNOWN_TAG}"
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(address)
    draft_button, frame = page.get_by_role("button", name="Draft", exact=True), page.frame_locator("#view iframe")

    with (large := tmp_path / "large.png").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    page.locator("#image input[type=file]").set_input_files(large)
    expect(page.get_by_text("exceed the maximum allowed size of 128")).to_be_visible()
    page.locator("#image").get_by_label("Clear").click()

    upload(page, "image", "<b>{{1}}${1}.png", current[:500])
    draft_button.click()
    expect(page.locator("#view [role=alert]")).to_contain_text("<b>{{1}}${1}.png is damaged or cut short")
    page.locator("#image").get_by_label("Clear").click()

    upload(page, "image", "current.png", current)
    upload(page, "prior-image", "prior.png", Path(prior.image).read_bytes())
    upload(page, "prior-report", "prior.txt", report.encode())
    draft_button.click()
    history = {"prior_image": prior.image, "prior_report": report}
    first = service.pipeline.report(study.image, **history)
    expect(frame.locator(".prior-report")).to_have_text(f"{prior.report} {without_layout_codes(MARKUP)} {UNKNOWN_TAG}")
    expect(frame.locator("svg[onload]")).to_have_count(0)
    expect(frame.locator("#report")).to_have_text(first.report)
    expect(frame.locator("script")).to_have_count(0)
    expect(frame.locator(".notice")).to_have_css("font-weight", "600")  # The page's policy admits its own style.
    assert page.title() == "recap"

    was_present = first.observations[9].status == "positive"
    status, shown = ("negative", "Absent") if was_present else ("positive", "Present")
    page.get_by_role("checkbox", name="Pleural Effusion").click()
    second = service.pipeline.report(study.image, **history, observations={"Pleural Effusion": status})
    expect(frame.locator("#observations tr", has_text="Pleural Effusion")).to_contain_text(f"{shown.lower()}*")
    expect(frame.locator("#report")).to_have_text(second.report)

    with page.expect_download() as download:
        page.get_by_role("link", name="DICOM SR").click()
    with ZipFile(download.value.path()) as archive:
        archive.extractall(tmp_path)
    dump = dsrdump(tmp_path / "draft.dcm")
    assert second.report in dump and dcmread(tmp_path / "draft.image.dcm").SOPInstanceUID in dump
    assert next(line for line in dump.splitlines() if '"Pleural effusion")' in line).endswith(f'"{shown}")>')

    assert [url for url in requested if not url.startswith((f"{address}/", "data:", "blob:"))] == []
    assert (len(service.uploads), len(service.studies)) == (3, 1)
    page.close()
    wait_until(lambda: (len(service.uploads), len(service.studies)) == (0, 0))


def test_the_page_holds_one_patient_and_says_which(page, address, service, pairs, tmp_path, monkeypatch):
    (first, prior), (second, _) = pairs[0], pairs[-1]
    header = visit(2, "20240506", patient=ALPHA | {"PatientName": "<i>PHANTOM^ALPHA"})
    dicom = write_image(tmp_path / "IM1", np.asarray(Image.open(first.image)), **header).read_bytes()
    earlier, stranger = Path(prior.image).read_bytes(), Path(second.image).read_bytes()
    page.goto(address)
    draft_button, frame = page.get_by_role("button", name="Draft", exact=True), page.frame_locator("#view iframe")
    pasted = page.get_by_label("paste the prior report")
    effusion = page.get_by_role("checkbox", name="Pleural Effusion")
    patient, link = page.locator("#patient"), page.get_by_role("link", name="JSON")

    def give_the_first_patient():
        upload(page, "image", "IM1", dicom)
        upload(page, "prior-image", "prior.png", earlier)
        pasted.fill(prior.report)

    def expect_the_second_patient_alone():
        expect(page.locator(".file-preview .filename")).to_have_count(1)
        expect(pasted).to_have_value("")
        expect(patient).to_have_text("Current second.png")
        expect(page.locator("#view iframe, #view a")).to_have_count(0)
        expect(effusion).to_be_hidden()

    give_the_first_patient()
    draft_button.click()
    effusion.click()
    expect(frame.locator("#observations tr", has_text="Pleural Effusion")).to_contain_text("*")
    expect(patient.locator("p")).to_have_text(
        ["Current <i>PHANTOM ALPHA · ID A1 · 2024-05-06 · IM1", "Prior prior.png"]
    )
    old_download = f"{address}/{link.get_attribute('href')}"

    # Cleared, and then another patient.
    page.locator("#image").get_by_label("Clear").click()
    expect(page.locator("#view iframe, #view a")).to_have_count(0)
    expect(pasted).to_be_hidden()
    upload(page, "image", "second.png", stranger)
    expect_the_second_patient_alone()
    assert page.request.get(old_download).status == 404
    draft_button.click()
    expected = service.pipeline.report(second.image, explain=True).as_dict()
    assert page.request.get(f"{address}/{link.get_attribute('href')}").json() == json.loads(json.dumps(expected))

    # Into filled boxes, and while the first patient's draft is still being written.
    give_the_first_patient()
    upload(page, "prior-image", "other.png", earlier)
    expect(page.locator("#prior-image .filename")).to_have_count(1)
    started, go_on, write = threading.Event(), threading.Event(), service.draft

    def write_late(request):
        started.set()
        go_on.wait(PATIENCE_SECONDS)
        return write(request)

    monkeypatch.setattr(service, "draft", write_late)
    shown = []
    page.on("frameattached", shown.append)
    draft_button.click()
    wait_until(started.is_set)
    upload(page, "image", "second.png", stranger)
    expect(patient).to_have_count(0)
    go_on.set()
    expect_the_second_patient_alone()
    assert (shown, len(service.uploads), len(service.studies)) == ([], 1, 0)
