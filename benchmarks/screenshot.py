"""Retakes docs/screenshot.png: the served page, on a follow-up of the phantom cohort.

python -m benchmarks.screenshot RUN      # a run of `recap demo`; needs Chromium
"""

import argparse
import shutil
import socket
from io import BytesIO
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from recap import Pipeline
from recap.core.studies.store import load_corpus
from recap.inference.server.server import serving
from recap.inference.server.service import Service


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/screenshot.png"))
    arguments = parser.parse_args()

    corpus = load_corpus(arguments.run / "corpus")
    if not corpus.provenance.synthetic:
        parser.error("the screenshot is published, so it must show the phantom cohort")
    study = next(study for study in corpus.split("test") if study.prior_id and study.labels.count(1) == 3)
    prior = corpus.by_id[str(study.prior_id)]
    service = Service(Pipeline.from_pretrained(arguments.run), "demo")
    with serving(service, socket.create_server(("127.0.0.1", 0))) as address, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1560, "height": 1000})
        page.goto(address)
        for field, path in (("image", study.image), ("prior-image", prior.image)):
            page.locator(f"#{field} input[type=file]").set_input_files(path)
            page.locator(f"#{field} .file-preview").wait_for()
        page.get_by_label("paste the prior report").fill(prior.report)
        page.get_by_role("button", name="Draft", exact=True).click()
        page.frame_locator("#view iframe").locator("#report").wait_for()
        page.wait_for_timeout(1000)  # Gradio fades its progress overlay out.
        picture = Image.open(BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE).save(
        arguments.out, optimize=True
    )
    print(f"{arguments.out}: {arguments.out.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
