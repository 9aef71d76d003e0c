import shutil
import time
from pathlib import Path
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect, sync_playwright
from pydicom import dcmread

from recap.viewer.service import MAX_UPLOAD_BYTES
from recap.viewer.shelf import Shelf
from tests.invented.drafts import MARKUP, dsrdump

pytestmark = pytest.mark.filterwarnings("ignore::Warning:gradio.queueing")
PATIENCE_SECONDS = 60
expect.set_options(timeout=1000 * PATIENCE_SECONDS)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(reduced_motion="reduce")
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        yield page


def upload(page, field, name, content):
    page.locator(f"#{field} input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})
    page.locator(f"#{field} .file-preview").wait_for()


def test_a_visit(page, address, service, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(service, "uploads", Shelf())
    study, prior = pairs[0]
    current, report = Path(study.image).read_bytes(), f"{prior.report} {MARKUP}"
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
    expect(frame.locator(".prior-report")).to_have_text(report)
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
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (len(service.uploads) or len(service.studies)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (len(service.uploads), len(service.studies)) == (0, 0)
